/** One chart of the monitor, on uPlot: drag to zoom, double-click to zoom out, hover for values. */

import uPlot from "uplot";
import type { Chart } from "../protocol";
import { element, fill } from "./dom";

const INK = "#8690a0";
const GRID = { stroke: "#8690a026", width: 1 };
const HEIGHT = 210;

export interface Mark {
  call: number;
  node: HTMLElement;
}

type Column = (number | null)[];

export class Plot {
  readonly node = element("figure", "lg-plot");
  private readonly markLayer = element("div", "lg-marks");
  private plot: uPlot | null = null;
  private layout = "";
  private marks: Mark[] = [];
  private zoomed = false;

  constructor(private readonly abscissa: string) {
    new ResizeObserver(() => this.plot?.setSize(this.size())).observe(this.node);
    this.node.ondblclick = () => (this.zoomed = false);
  }

  update(chart: Chart, smoothing: number, marks: Mark[]): void {
    const { logarithmic } = chart;
    const data = columns(chart, smoothing);
    const smoothed = smoothing > 0;
    const layout = JSON.stringify([
      logarithmic,
      smoothed,
      chart.lines.map((line) => line.label + line.colour),
    ]);
    this.marks = marks;
    fill(this.markLayer, ...marks.map((mark) => mark.node));
    if (this.plot && layout === this.layout) {
      this.plot.setData(data, !this.zoomed);
      if (this.zoomed) this.plot.redraw();
      return;
    }
    this.dispose();
    this.layout = layout;
    this.zoomed = false;
    fill(this.node, element("figcaption", "", chart.title));
    this.plot = new uPlot(this.options(chart, smoothed), data, this.node);
    this.plot.over.append(this.markLayer);
  }

  dispose(): void {
    this.plot?.destroy();
  }

  private size(): { width: number; height: number } {
    return { width: this.node.clientWidth || 400, height: HEIGHT };
  }

  private options(chart: Chart, smoothed: boolean): uPlot.Options {
    const { logarithmic } = chart;
    const series: uPlot.Series[] = [
      { label: this.abscissa, value: (plot, call) => call ?? plot.data[0].at(-1) ?? "" },
    ];
    const text = (shown?: number | null) => (shown == null ? "" : format(logarithmic ? 10 ** shown : shown));
    // With no pointer over the chart, the legend gives the latest values.
    const value = (plot: uPlot, shown: number | null, column: number, row: number | null) =>
      text(row === null ? [...plot.data[column]].findLast((point) => point != null) : shown);
    for (const { label, colour: stroke, dash } of chart.lines) {
      series.push({ label, stroke, dash, width: 1.6, value, points: { size: 4, fill: stroke } });
      if (smoothed)
        series.push({ stroke: `${stroke}40`, width: 1, class: "lg-raw", points: { show: false } });
    }
    if (chart.threshold !== null) {
      series.push({
        label: "big",
        stroke: "#e5484d",
        dash: [4, 4],
        width: 1.4,
        value,
        points: { show: false },
      });
    }
    const axis = { stroke: INK, grid: GRID, ticks: { show: false }, font: "11px system-ui, sans-serif" };
    const lastMark = () => Math.max(...this.marks.map((mark) => mark.call));
    return {
      ...this.size(),
      series,
      padding: [14, 16, 0, 0],
      scales: {
        x: {
          time: false,
          range: (_, low, high) => [low, this.zoomed ? high : Math.max(high, low + 1, lastMark())],
        },
      },
      axes: [
        {
          ...axis,
          size: 24,
          incrs: [...Array(12).keys()].flatMap((power) => [1, 2, 5].map((n) => n * 10 ** power)),
        },
        { ...axis, size: 58, values: (_, ticks) => ticks.map(text) },
      ],
      cursor: { y: false, points: { show: false } },
      hooks: { setSelect: [() => (this.zoomed = true)], draw: [(plot) => this.placeMarks(plot)] },
    };
  }

  private placeMarks(plot: uPlot): void {
    for (const { call, node } of this.marks) {
      node.hidden = call < plot.scales.x.min! || call > plot.scales.x.max!;
      node.style.left = `${plot.valToPos(call, "x")}px`;
    }
  }
}

function numbers({ buffer, byteOffset, byteLength }: DataView): number[] {
  return [...new Float64Array(buffer.slice(byteOffset, byteOffset + byteLength))];
}

function format(value: number): string {
  const plain = value === 0 || (Math.abs(value) >= 1e-3 && Math.abs(value) < 1e5);
  return plain
    ? String(Number(value.toPrecision(3)))
    : value.toExponential(1).replace(".0", "").replace("+", "");
}

/** An exponential moving average without the bias of its start. */
function smooth(values: number[], weight: number): number[] {
  let [total, mass] = [0, 0];
  return values.map((value) => {
    if (!Number.isFinite(value)) return value;
    [total, mass] = [weight * total + value, weight * mass + 1];
    return total / mass;
  });
}

/** The logarithm is taken here: uPlot's own puts a tick at every decade, and a diverging run spans hundreds. */
function columns({ lines, threshold, logarithmic }: Chart, smoothing: number): uPlot.AlignedData {
  const scaled = (values: number[]): Column =>
    values
      .map((value) => (logarithmic ? Math.log10(value) : value))
      .map((value) => (Math.abs(value) < 1e300 ? value : null));
  const tables = lines.map((line): uPlot.AlignedData => {
    const values = numbers(line.values);
    return [numbers(line.calls), ...(smoothing ? [smooth(values, smoothing), values] : [values]).map(scaled)];
  });
  const data = uPlot.join(tables);
  return threshold === null
    ? data
    : [data[0], ...data.slice(1), scaled(Array(data[0].length).fill(threshold))];
}
