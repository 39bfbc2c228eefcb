/** Gets the monitor's button presses to Python. */

import type { AnyModel } from "@anywidget/types";
import type { Command } from "../protocol";

const TARGET = "labgraph.monitor";

interface Comm {
  commsOverSubshells: string;
  subshellStarted: Promise<void>;
  isDisposed: boolean;
  open(data: object): unknown;
  send(data: object): unknown;
}

interface Kernel {
  supportsSubshells?: boolean;
  createComm(target: string): Comm;
}

const channels = new WeakMap<Kernel, { comm: Comm; opened: Promise<unknown> }>();

function kernelOf(model: AnyModel): Kernel | undefined {
  return (model.widget_manager as { kernel?: Kernel }).kernel;
}

/** A widget's own messages wait behind the running cell. A comm on a subshell does not. */
export function reachesBusyKernel(model: AnyModel): boolean {
  return Boolean(kernelOf(model)?.supportsSubshells);
}

export async function send(model: AnyModel, command: Command): Promise<void> {
  if (!reachesBusyKernel(model)) return model.send(command);
  const kernel = kernelOf(model)!;
  if (channels.get(kernel)?.comm.isDisposed ?? true) {
    const comm = kernel.createComm(TARGET);
    comm.commsOverSubshells = "perCommTarget";
    channels.set(kernel, { comm, opened: comm.subshellStarted.then(() => comm.open({})) });
  }
  const { comm, opened } = channels.get(kernel)!;
  await opened;
  comm.send({ ...command, monitor: model.get("address") });
}
