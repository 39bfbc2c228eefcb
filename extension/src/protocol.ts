/** What Python sends (labgraph/widgets writes it), and the events by which a view reaches JupyterLab. */

/** Part of a line of the user's code. Lines count from 1 in the cell as typed; columns are UTF-16. */
export interface Location {
  label: string;
  cell: string | null;
  line: number;
  text: string;
  from: number;
  to: number;
}

export interface Edit {
  location: Location;
  original: string;
  replacement: string;
}

export interface Fix {
  description: string;
  edit: Edit | null;
}

export interface Conflict {
  kind: string;
  severity: "error" | "warning";
  message: string;
  places: { location: Location; note: string }[];
  fixes: Fix[];
  guilty: number | null;
  path: number[];
}

export interface Statistics {
  rows: [string, string][];
  counts: number[];
  low: string;
  high: string;
}

export interface HeatMap {
  image: string;
  steps: number;
  elements: number;
  low: string;
  high: string;
}

/** A value or a box of values. Items refer to each other by position in `Graph.items`. */
export interface Item {
  name?: string;
  label: string;
  kind: string;
  type?: string;
  parent: number | null;
  /** The box on whose sheet this item first appears. */
  home: number;
  location?: number;
  producers: number[];
  statistics?: Statistics;
  heat?: HeatMap;
  time?: string;
}

export interface Sheet {
  svg: string;
  width: number;
  height: number;
}

export interface Statement {
  label: string;
  depth: number;
  notes: string[];
  items: number[];
  locations: number[];
}

export interface Compiled {
  summary: string;
  statements: Statement[];
  source: string;
}

export interface Profile {
  summary: string;
  tables: {
    title: string;
    rows: { label: string; location: number | null; time: string; share: number }[];
  }[];
}

export interface Graph {
  items: Item[];
  sheets: Record<number, Sheet>;
  tabs: { title: string; box: number }[];
  locations: Location[];
  conflicts: Conflict[];
  compiled: Compiled | null;
  profile: Profile | null;
}

/** Arrays arrive as the bytes of float64 values. */
export interface Line {
  label: string;
  colour: string;
  dash: number[];
  calls: DataView;
  values: DataView;
}

export interface Chart {
  title: string;
  tab: string;
  logarithmic: boolean;
  threshold: number | null;
  lines: Line[];
}

export interface Report {
  call: number;
  title: string;
  text: string;
  location: Location | null;
  item: number | null;
  states: Chart | null;
}

export interface Progress {
  status: "running" | "paused" | "stopped" | "failed" | "finished";
  summary: string;
  snapshots: number[];
  charts: Chart[];
}

export interface Command {
  action: "pause" | "resume" | "stop" | "rewind";
  call?: number;
}

/** The content of an output's `MIME_TYPE`. `cells` holds each named cell's text when it ran. */
export interface Marks {
  conflicts?: Conflict[];
  cells?: Record<string, string>;
}

export const MIME_TYPE = "application/vnd.labgraph+json";

interface Events {
  "labgraph-jump": Location;
  "labgraph-fix": Edit;
}

export function emit<Name extends keyof Events>(target: Element, name: Name, detail: Events[Name]): void {
  target.dispatchEvent(new CustomEvent(name, { detail, bubbles: true }));
}

export function listen<Name extends keyof Events>(
  target: Element,
  name: Name,
  handler: (detail: Events[Name]) => void,
): void {
  target.addEventListener(name, (event) => handler((event as CustomEvent).detail));
}
