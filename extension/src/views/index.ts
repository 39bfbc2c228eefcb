/** The one bundle that every widget, and every saved page, loads. */

import type { RenderProps } from "@anywidget/types";
import plotStyle from "uplot/dist/uPlot.min.css";
import graphStyle from "../../../labgraph/widgets/graph.css";
import inspectorStyle from "../../style/inspector.css";
import monitorStyle from "../../style/monitor.css";
import viewStyle from "../../style/views.css";
import type { Graph } from "../protocol";
import { element } from "./dom";
import { Inspector } from "./inspector";
import { Monitor } from "./monitor";

document.getElementById("labgraph-style")?.remove();
const style = element("style", "", plotStyle, graphStyle, viewStyle, inspectorStyle, monitorStyle);
document.head.appendChild(style).id = "labgraph-style";

export function showGraph(parent: HTMLElement, graph: Graph): void {
  parent.append(new Inspector(graph).node);
}

export function inspector({ model, el }: RenderProps): void {
  showGraph(el, model.get("graph"));
}

export function monitor({ model, el }: RenderProps): () => void {
  const view = new Monitor(model);
  el.append(view.node);
  return () => view.dispose();
}
