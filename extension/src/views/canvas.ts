/** Shows one sheet, which Python drew, and pans, zooms and marks it. */

import { select } from "d3-selection";
import { zoom, zoomIdentity, zoomTransform } from "d3-zoom";
import type { Sheet } from "../protocol";
import { element } from "./dom";

const MARGIN = 12;
const READABLE_SCALE = 0.7;

export class Canvas {
  readonly node = element("div", "lg-canvas");
  private readonly paper = element("div", "lg-paper");
  private sheet: Sheet = { svg: "", width: 1, height: 1 };
  private movedByHand = false;
  private focus: number | null = null;
  private readonly zoom = zoom<HTMLDivElement, unknown>()
    .scaleExtent([0.05, 4])
    .clickDistance(4)
    // The wheel scrolls the notebook until the user has clicked into the graph.
    .filter((event) =>
      event.type === "wheel" ? event.ctrlKey || this.node.matches(":focus") : !event.button,
    )
    .on("zoom", ({ transform, sourceEvent }) => {
      this.movedByHand ||= Boolean(sourceEvent);
      this.paper.style.transform = `translate(${transform.x}px, ${transform.y}px) scale(${transform.k})`;
    });

  constructor() {
    this.node.tabIndex = 0;
    this.node.role = "application";
    this.node.ariaLabel = "Graph. Arrow keys select, Enter opens a box, Escape leaves it, slash searches.";
    this.node.append(this.paper);
    select(this.node).call(this.zoom).on("dblclick.zoom", null);
    new ResizeObserver(() => this.movedByHand || this.frame()).observe(this.node);
  }

  show(sheet: Sheet): void {
    this.sheet = sheet;
    this.paper.innerHTML = sheet.svg;
    this.movedByHand = false;
    this.focus = null;
    this.frame();
  }

  /** Show the whole sheet, or its top if the whole would be smaller than `smallest`. */
  fit(smallest = 0): void {
    const { clientWidth: width, clientHeight: height } = this.node;
    if (!width) return;
    const whole = Math.min(
      (width - 2 * MARGIN) / this.sheet.width,
      (height - 2 * MARGIN) / this.sheet.height,
    );
    const scale = Math.max(Math.min(whole, 1.15), smallest);
    const top = Math.max((height - scale * this.sheet.height) / 2, MARGIN);
    const transform = zoomIdentity.translate((width - scale * this.sheet.width) / 2, top).scale(scale);
    this.zoom.transform(select(this.node), transform);
  }

  scale(factor: number): void {
    this.movedByHand = true;
    this.zoom.scaleBy(select(this.node), factor);
  }

  shape(item: number): SVGGElement | null {
    return this.paper.querySelector(`[data-item="${item}"]`);
  }

  /** Give the class to these items and to the edges between them, and take it from all else. */
  mark(className: string, items: number[]): void {
    const marked = new Set(items.map(String));
    for (const shape of this.paper.querySelectorAll<SVGGElement>("[data-item], [data-from]")) {
      const { item, from, to } = shape.dataset;
      shape.classList.toggle(className, item ? marked.has(item) : marked.has(from!) && marked.has(to!));
    }
  }

  /** Pan to the item if it is out of sight. */
  reveal(item: number): void {
    this.focus = item;
    const shape = this.shape(item)?.getBoundingClientRect();
    const view = this.node.getBoundingClientRect();
    if (!shape || !view.width) return;
    const inside = shape.left >= view.left && shape.right <= view.right;
    if (inside && shape.top >= view.top && shape.bottom <= view.bottom) return;
    const { k } = zoomTransform(this.node);
    const [from, to] = [centre(shape), centre(view)];
    this.zoom.translateBy(select(this.node), (to.x - from.x) / k, (to.y - from.y) / k);
  }

  /** The nearest item in a direction, or the first one when there is none to start from. */
  neighbour(item: number | null, across: number, down: number): number | null {
    const shapes = [...this.paper.querySelectorAll<SVGGElement>("[data-item]")];
    const origin = item === null ? null : this.shape(item);
    const position = (shape: SVGGElement) => centre(shape.querySelector("text")!.getBoundingClientRect());
    const cost = (shape: SVGGElement) => {
      if (!origin) return position(shape).y;
      const [from, to] = [position(origin), position(shape)];
      const [x, y] = [to.x - from.x, to.y - from.y];
      const ahead = x * across + y * down;
      return ahead > 10 ? ahead + 2 * Math.abs(x * down + y * across) : Infinity;
    };
    const best = shapes.map((shape) => ({ shape, cost: cost(shape) })).sort((a, b) => a.cost - b.cost)[0];
    return best && best.cost < Infinity ? Number(best.shape.dataset.item) : item;
  }

  private frame(): void {
    this.fit(READABLE_SCALE);
    if (this.focus !== null) this.reveal(this.focus);
  }
}

function centre(box: DOMRect): { x: number; y: number } {
  return { x: box.left + box.width / 2, y: box.top + box.height / 2 };
}
