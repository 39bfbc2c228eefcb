/** The JupyterLab extension: still images for reopened notebooks, underlines, fixes and source links. */

import { linter } from "@codemirror/lint";
import type { JupyterFrontEndPlugin } from "@jupyterlab/application";
import { EditorExtensionRegistry, IEditorExtensionRegistry } from "@jupyterlab/codemirror";
import { INotebookTracker } from "@jupyterlab/notebook";
import { listen, MIME_TYPE } from "../protocol";
import { applyFix, jumpTo } from "./cells";
import { Output } from "./output";
import { keepUnderlined } from "./underlines";

// A lower rank wins, and the widget manager's is -10.
const RANK = -20;

const plugin: JupyterFrontEndPlugin<void> = {
  id: "labgraph-jupyter:plugin",
  description: "Shows labgraph's graphs and underlines their conflicts.",
  autoStart: true,
  requires: [INotebookTracker, IEditorExtensionRegistry],
  activate(_, notebooks: INotebookTracker, editorExtensions: IEditorExtensionRegistry) {
    editorExtensions.addExtension({
      name: "labgraph-jupyter:underlines",
      factory: () => EditorExtensionRegistry.createImmutableExtension(linter(null)),
    });
    notebooks.widgetAdded.connect((_, panel) => {
      const factory = { safe: true, mimeTypes: [MIME_TYPE], createRenderer: () => new Output(panel) };
      panel.content.rendermime.addFactory(factory, RANK);
      listen(panel.node, "labgraph-jump", (location) => void jumpTo(panel.content, location));
      listen(panel.node, "labgraph-fix", (edit) => void applyFix(panel.content, edit));
      keepUnderlined(panel);
    });
  },
};

export default plugin;
