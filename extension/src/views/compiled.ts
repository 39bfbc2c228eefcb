/** The inspector's pages for a function as compiled, and for its profile. */

import type { Compiled, Profile } from "../protocol";
import { itemLinks, type Navigator } from "./details";
import { element, section, sourceLine, type Child } from "./dom";

export function compiledPage(navigator: Navigator, { summary, statements, source }: Compiled): Child[] {
  const rows = statements.map(({ label, depth, notes, items, locations }) => {
    const head = element(
      "div",
      "lg-chips",
      element("b", "", label),
      itemLinks(navigator, items),
      ...notes.map((note) => element("span", "lg-note", note)),
    );
    const lines = locations.map((location) => sourceLine(navigator.graph.locations[location]));
    const row = element("div", "lg-statement", head, ...lines);
    row.style.marginLeft = `${22 * depth}px`;
    return row;
  });
  const code = element(
    "details",
    "",
    element("summary", "lg-heading", "Generated code"),
    element("pre", "", source),
  );
  return [element("div", "lg-hint", summary), source && code, ...rows];
}

export function profilePage({ graph }: Navigator, { summary, tables }: Profile): Child[] {
  const sections = tables.map(({ title, rows }) => {
    const cells = rows.flatMap(({ label, location, time, share }) => {
      const bar = element("div", "lg-share", `${(100 * share).toFixed(1)}%`);
      bar.style.backgroundSize = `${100 * share}% 100%`;
      const what = element(
        "div",
        "lg-chips",
        label,
        location !== null && sourceLine(graph.locations[location]),
      );
      return [bar, element("div", "", time), what];
    });
    return section(title, element("div", "lg-profile", ...cells));
  });
  return [element("div", "lg-hint", summary), ...sections];
}
