/** What the kernel's methods answer. Their side is `_ui/views/service.py` and `_ui/notebook/page.py`. */

import type { Attempt, Clip, Picture, RunStatus, SessionGate, StepStatus, Usage } from '../protocol';

export const MIME = 'application/vnd.durable-agent.timeline+json';

/** Enough for any kernel to draw a panel again. Outputs hold more fields, which we pass on. */
export interface Spec {
  id: string;
  session: string;
  /** Begin at this step, and not at the end. */
  first?: number;
  /** Show that step alone. */
  only?: boolean;
}

/** A timeline. As an output, it also has the `id` that names it to the kernel. */
export interface BoardPicture extends Picture {
  specs: Spec[];
  /** The output's text and HTML, while nothing runs. */
  still?: Record<string, string> | null;
}

export interface SessionRow {
  /** The session's id. */
  key: string;
  name: string;
  /** The id of the session that it is listed under. */
  under: string | null;
  origin: string | null;
  status: RunStatus | 'empty';
  steps: number;
  usage: Usage;
  order: number;
}

export interface Overview {
  journals: string[];
  /** These two count the notebook's own runs. A shared journal has those of others too. */
  running: number;
  waiting: number;
  others_waiting: number;
  rows: SessionRow[];
}

export interface Inbox {
  /** Each one's `panel` is its session's id. */
  rows: (SessionGate & { own: boolean })[];
  more: number;
}

export interface Hit {
  session: string;
  step: number;
}

export interface Span {
  start: number;
  /** Null while it lasts. */
  end: number | null;
  kind: Attempt['result'] | 'gate' | 'outage';
  label: string;
}

export interface Bar {
  key: string;
  number: number;
  kind: string;
  name: string;
  status: StepStatus;
  intent: boolean;
  summary: string;
  spans: Span[];
}

export interface Waterfall {
  name: string;
  origin: string | null;
  status: SessionRow['status'];
  usage: Usage;
  total: number;
  rows: Bar[];
}

export interface Moment {
  documents: { name: string; scope: 'session' | 'journal'; value: Clip; changed: boolean }[];
  earlier: number;
  rows: {
    key: string;
    number: number;
    step: number;
    role: string;
    text: Clip;
    calls: string[];
    images: number;
  }[];
}

export interface ExactRequest {
  attempts: number;
  address: string | null;
  /** The rebuilt request has the hash that the intent recorded. */
  verified: boolean;
  body: Clip;
}

export interface Comparison {
  /** The first step that is not common to both. */
  part: number;
  differing: number[];
  rows: { key: string; order: number; left: string; right: string }[];
}

export interface CellReport {
  id: string;
  source: string;
  /** The user's own word on whether it is a set-up cell. */
  chosen: boolean | null;
  tagged: boolean;
}

/** A whole cell if it has no code. */
export interface SetUpStep {
  cell: string | null;
  code: string | null;
  variable: string | null;
}

export interface Plan {
  setup: string[];
  /** The cells with set-up that this kernel has not run. */
  todo: string[];
  /** The variables that come back from snapshots. */
  restores: string[];
  /** Only some statements of those cells are run. */
  partly: boolean;
  unfinished: boolean;
  /** How many unfinished runs wait for those. */
  runs: number;
  /** They may be run with nobody asked. */
  unasked: boolean;
  under_way: boolean;
  foreign: boolean;
  /** `%agent crash` cut a run off, for its user to study. */
  held: boolean;
  /** Cells that this user has never run. */
  unknown: string[];
  /** For each cell that does more than set up, its first such line. */
  more: Record<string, string>;
  /** For those two kinds of cell, the code that the user is asked about. */
  code: Record<string, string>;
  /** With no error, it killed the kernel. With no cell, it was restoring a value. */
  stopped: { cell: string | null; error: string | null } | null;
  offer: { journal: string; orphan: boolean } | null;
}
