/**
 * What the kernel tells the view, and what the view asks of the kernel.
 *
 * The kernel's side is `_ui/views/picture.py`. Values travel as text that the kernel has
 * formatted, because JavaScript's numbers would round what a person is asked to approve.
 * Times are seconds since 1970. Optional fields are missing from outputs that were saved before
 * those fields existed, and wherever there is nothing to say.
 */

export type RunStatus =
  | 'queued'
  | 'running'
  | 'waiting'
  | 'paused'
  | 'done'
  | 'failed'
  | 'cancelled';

export type StepStatus =
  | 'planned'
  | 'waiting'
  | 'running'
  | 'done'
  | 'failed'
  | 'denied'
  | 'interrupted'
  | 'cancelled';

export type RunAction = 'pause' | 'resume' | 'cancel' | 'again' | 'continue' | 'restart';

/** Text that may be cut short. The `expand` command brings the rest. */
export interface Clip {
  text: string;
  omitted: number;
}

export interface Usage {
  input_tokens: number;
  output_tokens: number;
  /** In US dollars. Null if a price is not known. */
  cost?: number | null;
}

/** Code or a diff. The tokens' texts add up to exactly the whole. */
export interface Listing {
  language: string;
  tokens: [kind: string, text: string][];
}

export interface Table {
  type: 'table';
  columns: string[];
  rows: string[][];
  total_rows: number;
  total_columns: number;
}

/** A value for the person. What is `left_out` comes with the `expand` command. */
export type Shown =
  | Table
  | { type: 'image'; media_type: string; data: string }
  | { type: 'left_out'; text: string }
  | { type: 'unknown'; text: string };

export interface Attempt {
  number: number;
  started_at: number;
  ended_at: number | null;
  /** `cut off`: the process died, or the call was given up, before it ended. */
  result: 'running' | 'done' | 'failed' | 'cut off';
  error: string | null;
  /** What had come of the reply when it was cut off. */
  partial?: Clip;
}

export interface Gate {
  /** What `session.approve()` takes. */
  code: string;
  /** The exact arguments as indented JSON, never cut short. */
  arguments: string;
  /** Why the call waits. */
  reason: string;
  /** Set if the call may repeat an effect. */
  warning: string | null;
  /** A decision about many calls may cover this one. Never so with a warning. */
  routine?: boolean;
  /** What the call would do, as its tool describes it. */
  preview?: Listing;
  /** When the call is denied, if nobody has decided. */
  deadline?: number;
  /** The same call was made with other inputs, and its result can be kept. */
  may_keep?: boolean;
}

/** One box of a signal's form. For a signal that is not an object there is one, with no name. */
export interface Field {
  name: string;
  hint: string;
  required: boolean;
  /** Each as the text to send, and as it is shown. */
  choices?: [text: string, label: string][];
}

/** What a step needs of a person, other than an approval. */
export type Ask = { type: 'resolve'; code: string } | { type: 'signal'; fields: Field[] };

/** A step that waits for a person, shown away from its own session. */
export type SessionGate = Row & { session: string };

/** The session that an open step is waiting for. */
export interface Child {
  session: string;
  /** `subagent` if it is missing. */
  noun?: string;
  status: RunStatus;
  reason: string | null;
  steps: number;
  /** With that of its own children. */
  usage: Usage;
  /** Its last few steps. */
  latest: { number: number; name: string; summary: string; status: StepStatus }[];
  /** Its own, and those of its children. Each one's `panel` is the parent's. */
  gates: SessionGate[];
}

/** One step. */
export interface Row {
  /** Unique in a picture: an inherited step can be in two panels. */
  key: string;
  panel: string;
  /** A reset or a summary may belong to no run. */
  run: string | null;
  id: string;
  number: number;
  /** Such as `prompt`, `model`, `tool` or `task`. An unknown kind must still be drawn. */
  kind: string;
  name: string;
  status: StepStatus;
  /** Whether an intent is on disk. Without one, the call never started. */
  intent: boolean;
  /** Whether an outcome is on disk. */
  outcome: boolean;
  /** The step belongs to the session that this one was forked from. */
  inherited: boolean;
  /** One short line: the prompt, the reply, or the arguments and result. */
  summary: string;
  /** Short remarks, such as "approved with edited arguments". */
  notes: string[];
  started_at: number | null;
  ended_at: number | null;
  /** When the next attempt is due, during back-off. */
  retry_at: number | null;
  /** The running call has given no sign of life for a minute. */
  silent: boolean;
  usage: Usage | null;
  input: Clip | null;
  /** The result, in the form in which it is edited for a fork. */
  output: Clip | null;
  output_format: 'text' | 'json';
  error: Clip | null;
  traceback: Clip | null;
  printed: Clip | null;
  changes: { document: string; patch: Clip }[];
  attempts: Attempt[];
  /** The reply so far, while a model call runs. */
  streaming: string | null;
  gate: Gate | null;
  ask?: Ask;
  /** When a sleep ends, or the wait for a signal. */
  due?: number;
  /** Breaks in the line just after this row, each with its label. */
  breaks: string[];
  /** What recovery saved at those breaks, over starting again. */
  saved?: string;
  /** Remarks that the model was sent with this step. */
  told?: string[];
  /** Python that the call runs, which can become a cell. Never cut short. */
  code?: Listing;
  /** What the call depended on. Names are between backticks. */
  inputs?: { label: string; untracked: boolean; changed: boolean }[];
  shown?: Shown[];
  child?: Child;
}

export interface RunPicture {
  id: string;
  agent: string;
  model: string;
  /** The model is the offline one, which must be said on screen. */
  scripted: boolean;
  /** The start of the prompt, for a run that has no step yet. */
  prompt: string;
  status: RunStatus;
  reason: string | null;
  answer: { format: 'markdown' | 'json'; text: string } | null;
  /** The answer was stored earlier, and cost nothing now. */
  from_journal: boolean;
  /** When that answer was given. */
  answered_at?: number;
  /** Why the run was redone, and which steps were reused. */
  redone?: string;
  /** With that of its subagents. */
  usage: Usage;
  /** `share` is how much of the limit is spent, or null if that is not known. */
  budgets?: { text: string; share: number | null }[];
  /** The last step on which an edited workflow and its journal agree. */
  fork_at?: { number: number; step: string };
  actions: RunAction[];
}

export type MessageKind = 'steer' | 'follow_up';

export interface Queued {
  /** For a prompt, its run's. */
  id: string;
  kind: 'prompt' | 'steer' | 'reset';
  text: string;
}

/** A session, or one run of it. A fork made in the view adds a panel. */
export interface Panel {
  id: string;
  session: string;
  /** Such as "fork of support at step 3". */
  origin: string | null;
  notices: { level: 'info' | 'warning'; text: string }[];
  /** How many steps before the first row are left out. The `earlier` command brings more. */
  earlier: number;
  /** The same after the last row, for the `later` command. */
  later: number;
  runs: RunPicture[];
  /** What can be sent from here, the likelier first. */
  accepts?: MessageKind[];
  queued?: Queued[];
  /** Tools that pass their gates unasked. */
  allowed?: string[];
}

/** A snapshot. As an increment, its panels replace the old ones and its rows are upserted. */
export interface Picture {
  panels: Panel[];
  rows: Row[];
}

export type Command =
  | { type: 'approve'; panel: string; step: string; arguments: string | null }
  | { type: 'deny'; panel: string; step: string; reason: string }
  | { type: 'signal'; panel: string; step: string; values: Record<string, string> }
  | { type: 'fork' | 'resolve'; panel: string; step: string; output: string | null }
  | { type: 'expand' | 'allow' | 'keep'; panel: string; step: string }
  | { type: 'approve_all'; steps: { panel: string; step: string }[] }
  | { type: 'revoke'; panel: string; tool: string }
  | { type: MessageKind; panel: string; text: string }
  | { type: 'withdraw'; panel: string; id: string }
  | { type: 'earlier' | 'later'; panel: string }
  | { type: RunAction; panel: string; run: string };

/** All that the view needs from whatever hosts it. */
export interface Host {
  picture(): Picture;
  /** Calls `listener` after each change, and returns the way to stop. */
  subscribe(listener: () => void): () => void;
  /** Rejects with the kernel's message if the command is refused. Absent with no kernel. */
  send?: (command: Command) => Promise<void>;
  /** Why `send` is absent, if there is more to say than that there is no kernel. */
  offline?: string;
}

/** From a host that has cells: adds one below the timeline, and says whether it could. */
export type InsertCell = (code: string) => boolean;
