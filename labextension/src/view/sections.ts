/** Groups rows by run. `_ui/views/sections.py` does the same for static timelines. */

import type { Row, RunPicture } from '../models';

export interface Section {
  /** Null for the section before the first run. */
  run: RunPicture | null;
  rows: Row[];
  /** Steps that belong to no run, such as a reset, and that follow this run's answer. */
  after: Row[];
}

export function sections(runs: RunPicture[], rows: Row[]): Section[] {
  const start: Section = { run: null, rows: [], after: [] };
  const byRun = new Map<string | null, Section>(
    runs.map((run) => [run.id, { run, rows: [], after: [] }]),
  );
  let current = start;
  for (const row of rows.toSorted((a, b) => a.number - b.number)) {
    const own = byRun.get(row.run);
    if (own) own.rows.push(...own.after.splice(0), row);
    else current.after.push(row);
    current = own ?? current;
  }
  return [start, ...byRun.values()];
}
