/** Small pieces of page that the views share. Text is only ever set as text, never parsed as HTML. */

import { emit, type Location } from "../protocol";

export type Child = Node | string | null | undefined | false;

export function element<Tag extends keyof HTMLElementTagNameMap>(
  tag: Tag,
  className: string,
  ...children: Child[]
): HTMLElementTagNameMap[Tag] {
  const made = document.createElement(tag);
  if (className) made.className = className;
  fill(made, ...children);
  return made;
}

export function fill(parent: Element, ...children: Child[]): void {
  parent.replaceChildren(...children.filter((child): child is Node | string => Boolean(child)));
}

export function button(
  className: string,
  content: Child,
  action: () => void,
  hint?: string,
): HTMLButtonElement {
  const made = element("button", className, content);
  made.type = "button";
  made.onclick = action;
  if (hint) made.title = made.ariaLabel = hint;
  return made;
}

export function tabs(titles: string[], chosen: string, choose: (title: string) => void): HTMLElement[] {
  return titles.map((title) => {
    const tab = button("lg-tab", title, () => choose(title));
    tab.role = "tab";
    tab.ariaSelected = String(title === chosen);
    return tab;
  });
}

/** A line of the user's code with its expression marked. In JupyterLab, its label jumps there. */
export function sourceLine(location: Location): HTMLElement {
  const { label, text, from, to, cell } = location;
  const link = button("lg-jump", label, () => emit(link, "labgraph-jump", location));
  link.disabled = cell === null;
  const [before, span, after] = [text.slice(0, from).trimStart(), text.slice(from, to), text.slice(to)];
  const parts = before || after ? [before, element("mark", "", span), after] : [span.trimStart()];
  const code = element("code", "", ...parts);
  return element("div", "lg-source", link, code);
}

export function table(rows: [string, Child][]): HTMLElement {
  const cells = rows.flatMap(([name, value]) =>
    value ? [element("span", "", name), element("code", "", value)] : [],
  );
  return element("div", "lg-facts", ...cells);
}

export function section(title: string, ...children: Child[]): HTMLElement {
  return element("section", "", element("div", "lg-heading", title), ...children);
}
