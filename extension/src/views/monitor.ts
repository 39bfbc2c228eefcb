/** The monitor: live charts, the guard's reports, and the buttons that steer a run. */

import type { AnyModel } from "@anywidget/types";
import type { Chart, Command, Graph, Progress, Report } from "../protocol";
import { reachesBusyKernel, send } from "./commands";
import { button, element, fill, sourceLine, tabs } from "./dom";
import { Inspector } from "./inspector";
import { Plot } from "./plot";

export class Monitor {
  readonly node = element("div", "lg-frame lg-monitor");
  private readonly status = element("span", "lg-status");
  private readonly summary = element("span", "lg-summary");
  private readonly pause = button("lg-button", "Pause", () => this.send({ action: "pause" }));
  private readonly resume = button("lg-button", "Resume", () => this.send({ action: "resume" }));
  private readonly stop = button("lg-button", "Stop", () => this.send({ action: "stop" }));
  private readonly snapshots = element("select", "");
  private readonly rewind = button("lg-button", "Rewind", () =>
    this.send({ action: "rewind", call: Number(this.snapshots.value) }),
  );
  private readonly interruptHint = element("span", "lg-hint", "Interrupt the kernel to stop.");
  private readonly tabBar = element("div", "lg-tabs");
  private readonly logarithmic = element("input", "");
  private readonly smoothing = element("input", "");
  private readonly grid = element("div", "lg-plots");
  private readonly reportList = element("div", "lg-chips lg-reports");
  private readonly reportPanel = element("div", "lg-report");
  private readonly plots = new Map<string, Plot>();
  private readonly statePlot = new Plot("step");
  private readonly markNodes = new Map<string, HTMLElement>();
  private readonly chosenScales = new Map<string, boolean>();
  private tab = "";
  private opened: Report | null = null;

  constructor(private readonly model: AnyModel) {
    Object.assign(this.logarithmic, { type: "checkbox", oninput: () => this.chooseScale() });
    Object.assign(this.smoothing, {
      type: "range",
      max: 0.98,
      step: 0.02,
      value: 0,
      oninput: () => this.draw(),
    });
    this.snapshots.ariaLabel = "Snapshot to rewind to";
    const buttons = [this.interruptHint, this.pause, this.resume, this.stop, this.snapshots, this.rewind];
    this.node.append(
      element("div", "lg-bar", this.status, this.summary, ...buttons),
      element(
        "div",
        "lg-bar lg-plain",
        this.tabBar,
        element("label", "", this.logarithmic, "Log scale"),
        element("label", "", "Smoothing", this.smoothing),
      ),
      this.grid,
      this.reportList,
      this.reportPanel,
    );
    model.on("change:progress", () => this.draw());
    model.on("change:reports", () => this.listReports());
    this.listReports();
  }

  dispose(): void {
    for (const plot of [...this.plots.values(), this.statePlot]) plot.dispose();
  }

  private get reports(): Report[] {
    return this.model.get("reports");
  }

  private send(command: Command): void {
    void send(this.model, command);
  }

  /** Python chooses each chart's scale, until the user does for its tab. */
  private chooseScale(): void {
    this.chosenScales.set(this.logarithmic.name, this.logarithmic.checked);
    this.draw();
  }

  private draw(): void {
    const progress: Progress = this.model.get("progress");
    this.drawControls(progress);
    const titles = [...new Set(progress.charts.map((chart) => chart.tab))];
    const tab = this.tab || titles[0];
    if (this.tabBar.dataset.shown !== String([tab, titles])) {
      this.tabBar.dataset.shown = String([tab, titles]);
      const choose = (title: string) => {
        this.tab = title;
        this.draw();
      };
      fill(this.tabBar, ...tabs(titles, tab, choose));
    }
    const isLogarithmic = (chart: Chart) => this.chosenScales.get(tab) ?? chart.logarithmic;
    const checked = progress.charts.some((chart) => chart.tab === tab && isLogarithmic(chart));
    Object.assign(this.logarithmic, { name: tab, checked });
    const charts = new Map(progress.charts.map((chart) => [`${chart.tab}/${chart.title}`, chart]));
    // A chart's title changes as more variables come.
    for (const [key, plot] of this.plots) {
      if (charts.has(key)) continue;
      plot.dispose();
      plot.node.remove();
      this.plots.delete(key);
    }
    for (const [key, chart] of charts) {
      const plot = this.plots.get(key) ?? new Plot("call");
      if (!this.plots.has(key)) this.grid.append(plot.node);
      this.plots.set(key, plot);
      plot.node.hidden = chart.tab !== tab;
      if (plot.node.hidden) continue;
      const marks = this.reports.map((report) => ({ call: report.call, node: this.mark(key, report) }));
      plot.update({ ...chart, logarithmic: isLogarithmic(chart) }, this.smoothing.valueAsNumber, marks);
    }
  }

  /** Kept between draws, so that a click is not lost to a redraw. */
  private mark(plot: string, report: Report): HTMLElement {
    const key = `${plot}/${report.title}`;
    if (!this.markNodes.has(key)) {
      this.markNodes.set(
        key,
        button("lg-mark", "!", () => this.openReport(report), report.title),
      );
    }
    return this.markNodes.get(key)!;
  }

  private drawControls({ status, summary, snapshots }: Progress): void {
    const active = status === "running" || status === "paused";
    const reachable = !active || reachesBusyKernel(this.model);
    this.status.textContent = this.status.dataset.status = status;
    this.summary.textContent = summary;
    this.interruptHint.hidden = reachable;
    this.pause.hidden = !reachable || status !== "running";
    this.resume.hidden = !reachable || status !== "paused";
    this.stop.hidden = !reachable || !active;
    this.rewind.hidden = this.snapshots.hidden = !reachable || !snapshots.length;
    // The list must hold still while the user is choosing from it.
    if (this.snapshots.matches(":focus")) return;
    const chosen = this.snapshots.selectedIndex > 0 ? Number(this.snapshots.value) : Infinity;
    const calls = snapshots.toSorted((a, b) => b - a);
    fill(this.snapshots, ...calls.map((call) => new Option(`call ${call}`, String(call))));
    this.snapshots.selectedIndex = Math.max(
      calls.findIndex((call) => call <= chosen),
      0,
    );
  }

  private listReports(): void {
    const entries = this.reports.map((report) =>
      button("lg-chip", report.title, () => this.openReport(report)),
    );
    fill(this.reportList, ...entries);
    this.markNodes.clear();
    this.draw();
  }

  private openReport(report: Report): void {
    this.opened = this.opened?.title === report.title ? null : report;
    if (!this.opened) return fill(this.reportPanel);
    const graph: Graph | null = this.model.get("graph");
    const inspector = graph && report.item !== null ? new Inspector(graph) : null;
    const text = element(
      "div",
      "",
      report.location && sourceLine(report.location),
      element("pre", "", report.text),
    );
    const columns = element("div", "lg-plots", text, report.states && this.statePlot.node);
    fill(this.reportPanel, columns, inspector?.node);
    if (report.states) this.statePlot.update(report.states, 0, []);
    inspector?.goTo(report.item!);
  }
}
