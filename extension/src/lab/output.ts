/** Shows an output's still image, and swaps in its widget if the kernel still has one. */

import type { NotebookPanel } from "@jupyterlab/notebook";
import type { IRenderMime } from "@jupyterlab/rendermime-interfaces";
import { Panel } from "@lumino/widgets";

const WIDGET_TYPE = "application/vnd.jupyter.widget-view+json";

export class Output extends Panel implements IRenderMime.IRenderer {
  private readonly still = document.createElement("img");
  private live: IRenderMime.IRenderer | null = null;
  private widget = "";

  constructor(private readonly panel: NotebookPanel) {
    super();
    this.addClass("lg-output");
    this.still.className = "lg-still";
    this.node.append(this.still);
  }

  async renderModel(model: IRenderMime.IMimeModel): Promise<void> {
    const { "image/png": png, "image/svg+xml": svg, "text/plain": text } = model.data;
    // As an image, an SVG runs no script, so it is safe in a notebook that is not trusted.
    if (png) this.still.src = `data:image/png;base64,${png}`;
    else if (svg) this.still.src = `data:image/svg+xml,${encodeURIComponent(String(svg))}`;
    this.still.alt = String(text);
    const widget = JSON.stringify(model.data[WIDGET_TYPE]);
    if (model.trusted && widget && widget !== this.widget) {
      this.widget = widget;
      void this.startWidget(model);
    }
  }

  /** The style sheet hides it until it holds a view, so "model not found" is never seen. */
  private async startWidget(model: IRenderMime.IMimeModel): Promise<void> {
    await this.panel.sessionContext.ready;
    // The widget manager waits on the same promise before it registers its renderer.
    await new Promise((resolve) => setTimeout(resolve));
    const { rendermime } = this.panel.content;
    if (this.isDisposed || !rendermime.getFactory(WIDGET_TYPE)) return;
    this.live?.dispose();
    this.live = rendermime.createRenderer(WIDGET_TYPE);
    this.addWidget(this.live);
    await this.live.renderModel(model);
  }
}
