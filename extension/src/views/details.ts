/** The inspector's side panel: the selected item, the conflicts, or an overview. */

import {
  emit,
  type Conflict,
  type Fix,
  type Graph,
  type HeatMap,
  type Item,
  type Statistics,
} from "../protocol";
import { button, element, section, sourceLine, table, type Child } from "./dom";

const MOST_LINKS = 40;

export interface Navigator {
  graph: Graph;
  goTo(item: number): void;
  open(box: number): void;
}

export function itemLinks(navigator: Navigator, items: number[]): HTMLElement | null {
  const links = items.slice(0, MOST_LINKS).map((index) => {
    const { name, label, type } = navigator.graph.items[index];
    const link = button(name ? "lg-chip lg-named" : "lg-chip", name ?? label, () => navigator.goTo(index));
    link.title = type ?? label;
    return link;
  });
  const more = items.length > MOST_LINKS && `and ${items.length - MOST_LINKS} more`;
  return items.length ? element("div", "lg-chips", ...links, more) : null;
}

function linkSections(navigator: Navigator, lists: Record<string, number[]>): Child[] {
  return Object.entries(lists).map(
    ([title, items]) => items.length > 0 && section(title, itemLinks(navigator, items)),
  );
}

function matching(graph: Graph, test: (item: Item) => boolean): number[] {
  return graph.items.flatMap((item, index) => (test(item) ? [index] : []));
}

export function overview(navigator: Navigator): Child[] {
  const { items } = navigator.graph;
  const inModel = ({ kind, parent }: Item): boolean =>
    kind !== "gradient" && kind !== "updates" && (parent === null || inModel(items[parent]));
  const ofKind = (kind: string) => matching(navigator.graph, (item) => item.kind === kind && inModel(item));
  const lists = { Inputs: ofKind("input"), "Shared variables": ofKind("shared"), Scans: ofKind("scan") };
  const hint = "Click a node for its source and values. Double-click a box to open it.";
  return [...linkSections(navigator, lists), element("div", "lg-hint", hint)];
}

export function itemDetails(navigator: Navigator, index: number): Child[] {
  const { graph } = navigator;
  const item = graph.items[index];
  const opener = index in graph.sheets && button("lg-button", "Open", () => navigator.open(index));
  return [
    element("div", "lg-title", element("span", "", item.name ?? item.label), opener),
    item.location !== undefined && sourceLine(graph.locations[item.location]),
    table([
      ["is", item.name && item.label],
      ["type", item.type],
      ["time", item.time],
      ...(item.statistics?.rows ?? []),
    ]),
    item.statistics && histogram(item.statistics),
    item.heat && heatMap(item.heat),
    ...linkSections(navigator, {
      Producers: item.producers,
      Consumers: matching(graph, (other) => other.producers.includes(index)),
    }),
  ];
}

function axis(...labels: string[]): HTMLElement {
  return element("div", "lg-axis", ...labels.map((label) => element("span", "", label)));
}

function histogram({ counts, low, high }: Statistics): Child {
  const tallest = Math.max(...counts);
  const bars = counts.map((count) => {
    const bar = element("div", "");
    bar.style.height = count ? `max(2px, ${(100 * count) / tallest}%)` : "0";
    bar.title = String(count);
    return bar;
  });
  return counts.length > 0 && section("Histogram", element("div", "lg-histogram", ...bars), axis(low, high));
}

function heatMap({ image, steps, elements, low, high }: HeatMap): HTMLElement {
  const picture = element("img", "lg-heat");
  picture.src = image;
  picture.alt = `${elements} elements over ${steps} steps, from ${low} to ${high}`;
  const scale = element("div", "lg-axis", low, element("span", "lg-scale"), high);
  return section("Over time", picture, axis("step 0", `${elements} elements`, `step ${steps - 1}`), scale);
}

function fixLine({ description, edit }: Fix): HTMLElement {
  const apply = button("lg-button lg-apply", "Apply fix", () => emit(apply, "labgraph-fix", edit!));
  return element("div", "lg-fix", element("code", "", description), Boolean(edit?.location.cell) && apply);
}

export function conflictEntry(conflict: Conflict, chosen: boolean, choose: () => void): HTMLElement {
  const sign = element("span", "lg-sign", conflict.severity === "error" ? "✕" : "!");
  const head = button("lg-conflict-head", element("span", "", sign, conflict.message), choose);
  head.ariaExpanded = String(chosen);
  const places = conflict.places.flatMap(({ location, note }) => [
    sourceLine(location),
    note && element("div", "lg-hint", note),
  ]);
  const body = chosen ? [...places, ...conflict.fixes.map(fixLine)] : [];
  return element("div", `lg-conflict lg-${conflict.severity}`, head, ...body);
}
