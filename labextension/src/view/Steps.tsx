import { useMemo } from 'preact/hooks';

import type { Row } from '../models';
import { StepRow } from './StepRow';

/** The rows in order, with a marker for each crash or shutdown between them. */
export function Steps({ rows }: { rows: Row[] }) {
  if (rows.length === 0) return null;
  return (
    <ol class="da-steps">
      {rows.map((row) => (
        <Step key={row.key} row={row} />
      ))}
    </ol>
  );
}

function Step({ row }: { row: Row }) {
  // Preact skips an element that it has drawn before, so one token redraws only one row.
  return useMemo(
    () => (
      <>
        <StepRow row={row} />
        {row.breaks.map((label, index) => (
          <Break key={index} label={label} saved={index === row.breaks.length - 1 && row.saved} />
        ))}
      </>
    ),
    [row],
  );
}

function Break({ label, saved }: { label: string; saved?: string | false }) {
  return (
    <li class="da-break">
      <svg viewBox="0 0 20 28" aria-hidden="true">
        <path class="da-break-line" d="M10 0v9M10 19v9" />
        <path d="M3 12l14-6M3 22l14-6" />
      </svg>
      <p>
        <bdi>{label}</bdi> {saved && <span class="da-saved">{saved}</span>}
      </p>
    </li>
  );
}
