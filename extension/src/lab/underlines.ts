/** Underlines the conflicts that a notebook's outputs carry, in whichever cells they name. */

import { diagnosticCount, setDiagnostics, type Diagnostic } from "@codemirror/lint";
import { isCodeCellModel } from "@jupyterlab/cells";
import type { CodeMirrorEditor } from "@jupyterlab/codemirror";
import type { Notebook, NotebookPanel } from "@jupyterlab/notebook";
import { Throttler } from "@lumino/polling";
import { MIME_TYPE, type Conflict, type Marks } from "../protocol";
import { applyFix, findCell, offsets } from "./cells";

export function keepUnderlined({ content: notebook, context, disposed }: NotebookPanel): void {
  const shown = new WeakMap<object, string>();
  const refresh = new Throttler(() => underline(notebook, shown), { limit: 150, edge: "trailing" });
  context.model.contentChanged.connect(() => void refresh.invoke());
  // A cell that is out of sight has no editor yet.
  notebook.cellInViewportChanged.connect(() => void refresh.invoke());
  disposed.connect(() => refresh.dispose());
}

/** The conflicts whose cells still read as they did when they ran. */
function standingConflicts(notebook: Notebook): Conflict[] {
  const conflicts = notebook.widgets.flatMap(({ model }) => {
    if (!isCodeCellModel(model)) return [];
    return Array.from({ length: model.outputs.length }, (_, index) => {
      const { conflicts = [], cells = {} } = (model.outputs.get(index).data[MIME_TYPE] ?? {}) as Marks;
      const unchanged = (id: string | null) =>
        id === null || findCell(notebook, id)?.model.sharedModel.getSource() === cells[id];
      return conflicts.filter(({ places }) => places.every(({ location }) => unchanged(location.cell)));
    }).flat();
  });
  return [
    ...new Map(
      conflicts.map((conflict) => [JSON.stringify(conflict.places) + conflict.message, conflict]),
    ).values(),
  ];
}

function diagnostics(notebook: Notebook, id: string, source: string, conflict: Conflict): Diagnostic[] {
  const actions = conflict.fixes.flatMap(({ edit }) =>
    edit?.location.cell
      ? [{ name: `Fix: ${edit.replacement}`, apply: () => void applyFix(notebook, edit) }]
      : [],
  );
  return conflict.places.flatMap(({ location, note }) => {
    const range = location.cell === id && offsets(source, location);
    const message = note ? `${conflict.message}\n${note}` : conflict.message;
    const renderMessage = () =>
      Object.assign(document.createElement("span"), { className: "lg-message", textContent: message });
    const look = { severity: conflict.severity, markClass: "lg-underline", renderMessage };
    return range ? [{ ...range, ...look, message, actions }] : [];
  });
}

function underline(notebook: Notebook, shown: WeakMap<object, string>): void {
  const conflicts = standingConflicts(notebook);
  for (const { model, editor } of notebook.widgets) {
    const view = (editor as CodeMirrorEditor | null)?.editor;
    if (!view) continue;
    const found = conflicts.flatMap((conflict) =>
      diagnostics(notebook, model.id, model.sharedModel.getSource(), conflict),
    );
    // Setting them again would close an open tooltip.
    const key = JSON.stringify(found);
    if (key === (shown.get(view) ?? "[]") && found.length === diagnosticCount(view.state)) continue;
    shown.set(view, key);
    view.dispatch(setDiagnostics(view.state, found));
  }
}
