/** Finds the user's code in a notebook, jumps to it and edits it. */

import type { Cell } from "@jupyterlab/cells";
import type { Notebook } from "@jupyterlab/notebook";
import type { Edit, Location } from "../protocol";

export function findCell(notebook: Notebook, id: string | null): Cell | undefined {
  return notebook.widgets.find((cell) => cell.model.id === id);
}

/** Where a location lies in its cell's text, or null if that line has changed since it ran. */
export function offsets(
  source: string,
  { line, text, from, to }: Location,
): { from: number; to: number } | null {
  const lines = source.split("\n");
  if (lines[line - 1]?.trimEnd() !== text.trimEnd()) return null;
  const start = lines.slice(0, line - 1).reduce((total, earlier) => total + earlier.length + 1, 0);
  return { from: start + from, to: start + to };
}

export async function jumpTo(notebook: Notebook, { cell: id, line, from, to }: Location): Promise<void> {
  const cell = findCell(notebook, id);
  if (!cell) return;
  notebook.activeCellIndex = notebook.widgets.indexOf(cell);
  cell.inputHidden = false;
  await notebook.scrollToCell(cell, "start");
  await cell.ready;
  const editor = cell.editor!;
  if (line > editor.lineCount) return;
  const selection = { start: { line: line - 1, column: from }, end: { line: line - 1, column: to } };
  editor.focus();
  editor.setSelection(selection);
  editor.revealSelection(selection);
}

export async function applyFix(notebook: Notebook, { location, original, replacement }: Edit): Promise<void> {
  const model = findCell(notebook, location.cell)?.model.sharedModel;
  const range = model && offsets(model.getSource(), location);
  const applies = range && model.getSource().startsWith(original, range.from);
  if (applies) model.updateSource(range.from, range.from + original.length, replacement);
  await jumpTo(notebook, applies ? { ...location, to: location.from + replacement.length } : location);
}
