import { useEffect, useState } from 'preact/hooks';

import type { Row } from '../models';
import { useConnected } from './commands';
import { duration, wholeSeconds } from './format';
import { isMessage, type Standing } from './standing';

/** How long a step took, how long it has been running, or when it will be tried again. */
export function Timing({ row, standing }: { row: Row; standing: Standing }) {
  const { started_at: start, ended_at: end } = row;
  const due = standing === 'retrying' ? row.retry_at : (row.due ?? null);
  if (due !== null) {
    return (
      <Ticking text={(now) => (due > now ? `in ${wholeSeconds(Math.ceil(due - now))}` : 'due')} />
    );
  }
  // An interrupted step's end is the time of the recovery, so its duration is unknown.
  if (start === null || isMessage(row.kind) || row.kind === 'value') return null;
  if (standing === 'interrupted') return null;
  if (standing === 'running') {
    const since = row.attempts.at(-1)?.started_at ?? start;
    return <Ticking text={(now) => wholeSeconds(now - since)} />;
  }
  return end === null ? null : <>{duration(end - start)}</>;
}

export function Deadline({ at, what }: { at: number; what: string }) {
  const date = new Date(at * 1000);
  const text = (now: number) => ` (${at > now ? `in ${wholeSeconds(Math.ceil(at - now))}` : 'due'})`;
  return (
    <p class="da-deadline">
      {what}{' '}
      <time>{date.toLocaleString('en', { dateStyle: 'medium', timeStyle: 'short' })}</time>
      <Ticking text={text} />
    </p>
  );
}

const AGES: [Intl.RelativeTimeFormatUnit, number][] = [
  ['day', 86_400],
  ['hour', 3600],
  ['minute', 60],
];

/** Computed in the browser, so that a saved output is correct whenever it is opened. */
export function Age({ at }: { at: number }) {
  useTicks(30_000);
  const seconds = Date.now() / 1000 - at;
  const [unit, length] = AGES.find(([, each]) => seconds >= each) ?? [];
  const age = unit && length && new Intl.RelativeTimeFormat('en').format(-Math.floor(seconds / length), unit);
  const date = new Date(at * 1000);
  return (
    <time class="da-quiet da-age" dateTime={date.toISOString()} title={date.toLocaleString('en')}>
      answered {age ?? 'just now'}
    </time>
  );
}

function useTicks(milliseconds: number): void {
  const [, setTicks] = useState(0);
  useEffect(() => {
    const timer = setInterval(() => setTicks((ticks) => ticks + 1), milliseconds);
    return () => clearInterval(timer);
  }, [milliseconds]);
}

function Ticking({ text }: { text: (now: number) => string }) {
  const connected = useConnected();
  useTicks(500);
  return connected ? <>{text(Date.now() / 1000)}</> : null;
}
