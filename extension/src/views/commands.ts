/** Gets the monitor's button presses to Python. */

import type { AnyModel } from "@anywidget/types";
import type { Command } from "../protocol";

const TARGET = "labgraph.monitor";

interface Comm {
  commsOverSubshells: string;
  open(data: object): unknown;
  send(data: object): unknown;
}

interface Kernel {
  supportsSubshells?: boolean;
  createComm(target: string): Comm;
}

const comms = new WeakMap<Kernel, Comm>();

function kernelOf(model: AnyModel): Kernel | undefined {
  return (model.widget_manager as { kernel?: Kernel }).kernel;
}

/** A widget's own messages wait behind the running cell. A comm on a subshell does not. */
export function reachesBusyKernel(model: AnyModel): boolean {
  return Boolean(kernelOf(model)?.supportsSubshells);
}

export function send(model: AnyModel, command: Command): void {
  if (!reachesBusyKernel(model)) return model.send(command);
  const kernel = kernelOf(model)!;
  let comm = comms.get(kernel);
  if (!comm || (comm as { isDisposed?: boolean }).isDisposed) {
    comm = kernel.createComm(TARGET);
    comm.commsOverSubshells = "perCommTarget";
    comm.open({});
    comms.set(kernel, comm);
  }
  comm.send({ ...command, monitor: model.get("address") });
}
