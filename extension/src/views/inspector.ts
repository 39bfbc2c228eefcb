/** The inspector. It holds the whole graph, so it answers with a busy kernel, or with none. */

import type { Conflict, Graph } from "../protocol";
import { Canvas } from "./canvas";
import { compiledPage, profilePage } from "./compiled";
import { conflictEntry, itemDetails, itemLinks, overview } from "./details";
import { button, element, fill, section, tabs, type Child } from "./dom";

const ZOOM_STEP = 1.3;

export class Inspector {
  readonly node = element("div", "lg-frame lg-inspector");
  private readonly canvas = new Canvas();
  private readonly tabBar = element("div", "lg-tabs");
  private readonly trail = element("nav", "lg-trail");
  private readonly search = element("input", "lg-search");
  private readonly side = element("aside", "lg-side");
  private readonly page = element("div", "lg-page");
  private readonly drawing: HTMLElement;
  private readonly pages: Record<string, () => Child[]> = {};
  private box = -1;
  private selected: number | null = null;
  private conflict: Conflict | null = null;
  private matches: number[] = [];

  constructor(readonly graph: Graph) {
    const { compiled, profile } = graph;
    if (compiled) this.pages.Compiled = () => compiledPage(this, compiled);
    if (profile) this.pages.Profile = () => profilePage(this, profile);
    const tools = element(
      "div",
      "lg-zoom",
      button("lg-button", "+", () => this.canvas.scale(ZOOM_STEP), "Zoom in"),
      button("lg-button", "−", () => this.canvas.scale(1 / ZOOM_STEP), "Zoom out"),
      button("lg-button", "Fit", () => this.canvas.fit()),
    );
    const stage = element("div", "lg-stage", this.canvas.node, this.trail, tools);
    this.drawing = element("div", "lg-drawing", stage, this.side);
    const body = element("div", "lg-body", this.drawing, this.page);
    body.style.height = `${Math.min(Math.max(graph.sheets[0].height + 24, 340), 680)}px`;
    this.node.append(element("div", "lg-bar", this.tabBar, this.search), body);
    this.listen();
    this.open(0);
    if (graph.conflicts.length) this.choose(graph.conflicts[0]);
  }

  open(box: number): void {
    const trail = this.lineage(box).filter((item) => item in this.graph.sheets);
    const tab = this.graph.tabs.findLast((tab) => trail.includes(tab.box))!;
    this.showTab(tab.title);
    if (box === this.box) return;
    this.box = box;
    this.canvas.show(this.graph.sheets[box]);
    const steps = trail.reverse().map((item) => {
      const { name, label } = this.graph.items[item];
      return button("lg-step", name ?? label, () => this.open(item));
    });
    fill(this.trail, ...(steps.length > 1 ? steps : []));
    this.refresh();
  }

  /** Select an item, on another sheet if this one does not show it. */
  goTo(item: number): void {
    this.open(this.canvas.shape(item) ? this.box : this.graph.items[item].home);
    this.select(item);
  }

  private select(item: number | null): void {
    this.selected = item;
    this.refresh();
    if (item !== null) this.canvas.reveal(item);
  }

  private choose(conflict: Conflict): void {
    this.conflict = conflict;
    if (conflict.guilty !== null) this.goTo(conflict.guilty);
    this.select(null);
  }

  private showTab(chosen: string): void {
    const titles = [...this.graph.tabs.map((tab) => tab.title), ...Object.keys(this.pages)];
    const choose = (title: string) =>
      title in this.pages ? this.showTab(title) : this.open(this.graph.tabs[titles.indexOf(title)].box);
    fill(this.tabBar, ...tabs(titles, chosen, choose));
    this.drawing.hidden = chosen in this.pages;
    this.page.hidden = !this.drawing.hidden;
    fill(this.page, ...(this.pages[chosen]?.() ?? []));
  }

  private lineage(item: number): number[] {
    const items = [];
    for (let at: number | null = item; at !== null; at = this.graph.items[at].parent) items.push(at);
    return items;
  }

  /** Each item if the sheet shows it, else the folded box that holds it. */
  private visible(items: number[]): number[] {
    return items.flatMap((item) => this.lineage(item).find((at) => this.canvas.shape(at)) ?? []);
  }

  private refresh(): void {
    const { conflicts } = this.graph;
    this.canvas.mark("lg-selected", this.selected === null ? [] : [this.selected]);
    this.canvas.mark("lg-lit", this.visible(this.conflict?.path ?? []));
    this.canvas.mark("lg-found", this.visible(this.matches));
    const entries = conflicts.map((conflict) =>
      conflictEntry(conflict, conflict === this.conflict && this.selected === null, () =>
        this.choose(conflict),
      ),
    );
    const count = `${this.matches.length} ${this.matches.length === 1 ? "match" : "matches"}`;
    const rest =
      this.selected !== null ? itemDetails(this, this.selected) : entries.length ? [] : overview(this);
    fill(
      this.side,
      this.search.value && section(count, itemLinks(this, this.matches)),
      entries.length > 0 && section("Conflicts", ...entries),
      ...rest,
    );
  }

  private asWritten(item: number): number {
    const { parent } = this.graph.items[item];
    return parent !== null && this.graph.items[parent].kind === "call" ? parent : item;
  }

  /** Whole names come first, then parts of names, then operations. */
  private find(): void {
    const query = this.search.value.trim().toLowerCase();
    const ranked: number[][] = [[], [], []];
    this.graph.items.forEach((item, index) => {
      const name = item.name?.toLowerCase();
      const rank = [name === query, name?.includes(query), item.label.toLowerCase().includes(query)].indexOf(
        true,
      );
      // A box has the name of its result, which is the one to find.
      const isTwin = index in this.graph.sheets && (item.kind === "statement" || item.kind === "call");
      if (query && index > 0 && rank >= 0 && !isTwin) ranked[rank].push(this.asWritten(index));
    });
    this.matches = [...new Set(ranked.flat())];
    if (this.matches.length) this.goTo(this.matches[0]);
    else this.select(null);
  }

  private enter(item: number | null): void {
    if (item === null || !(item in this.graph.sheets)) return;
    this.selected = null;
    this.open(item);
  }

  private leave(): void {
    const left = this.box;
    if (left === 0) return this.select(null);
    this.open(this.graph.items[left].home);
    this.select(left);
  }

  private listen(): void {
    const { canvas, search } = this;
    const itemAt = (event: Event) => {
      const shape = (event.target as Element).closest<SVGGElement>("[data-item]");
      return shape && Number(shape.dataset.item);
    };
    canvas.node.onclick = (event) => {
      canvas.node.focus({ preventScroll: true });
      if ((event.target as Element).closest(".lg-opener")) this.enter(itemAt(event));
      else if (canvas.node.contains(event.target as Node)) {
        this.selected = itemAt(event);
        this.refresh();
      }
    };
    canvas.node.ondblclick = (event) => this.enter(itemAt(event));

    const move = (across: number, down: number) => () =>
      this.select(canvas.neighbour(this.selected, across, down));
    const keys: Record<string, () => void> = {
      ArrowUp: move(0, -1),
      ArrowDown: move(0, 1),
      ArrowLeft: move(-1, 0),
      ArrowRight: move(1, 0),
      Enter: () => this.enter(this.selected),
      Escape: () => this.leave(),
      Backspace: () => this.leave(),
      "+": () => canvas.scale(ZOOM_STEP),
      "=": () => canvas.scale(ZOOM_STEP),
      "-": () => canvas.scale(1 / ZOOM_STEP),
      f: () => canvas.fit(),
      "/": () => search.focus(),
    };
    canvas.node.onkeydown = (event) => {
      if (!(event.key in keys) || event.ctrlKey || event.metaKey) return;
      event.preventDefault();
      event.stopPropagation();
      keys[event.key]();
    };

    search.type = "search";
    search.placeholder = search.ariaLabel = "Search by name";
    search.oninput = () => this.find();
    search.onkeydown = (event) => {
      if (event.key === "Escape") canvas.node.focus();
      if (event.key !== "Enter" || !this.matches.length) return;
      this.goTo(this.matches[(this.matches.indexOf(this.selected!) + 1) % this.matches.length]);
    };
    // Or JupyterLab would take single keys as commands for the cell.
    canvas.node.dataset.lmSuppressShortcuts = search.dataset.lmSuppressShortcuts = "true";
  }
}
