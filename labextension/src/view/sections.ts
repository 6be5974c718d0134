/** Which rows go under which run. `_ui/views/sections.py` does the same for stills. */

import type { Row, RunPicture } from '../models';

export interface Section {
  /** Null for what comes before any run. */
  run: RunPicture | null;
  rows: Row[];
  /** Steps of no run, such as a reset, that follow this one's answer. */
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
