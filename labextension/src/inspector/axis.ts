/**
 * A time axis for the visible rows. A gate that waited overnight would leave no room for short
 * calls, so periods with no running call are compressed, and marked as compressed.
 */

import type { Span } from '../models';

const LONGEST_GAP = 0.15;
const SHORTEST_AXIS = 0.001;

export interface Axis {
  /** From 0 to 1. */
  place(time: number): number;
  time(place: number): number;
  squeezed: { start: number; end: number }[];
  seconds: number;
}

export function axisFor(spans: Span[], now: number): Axis {
  const ended = spans.map((span) => ({ ...span, end: Math.max(span.end ?? now, span.start) }));
  const calls = ended.filter(({ kind }) => kind !== 'gate' && kind !== 'outage');
  const first = Math.min(now, ...ended.map(({ start }) => start));
  const last = Math.max(first + SHORTEST_AXIS, ...ended.map(({ end }) => end));

  const gaps: Axis['squeezed'] = [];
  let reached = first;
  const inOrder = calls.sort((a, b) => a.start - b.start);
  for (const { start, end } of [...inOrder, { start: last, end: last }]) {
    if (start > reached) gaps.push({ start: reached, end: start });
    reached = Math.max(reached, end);
  }
  const busy = gaps.reduce((rest, { start, end }) => rest - (end - start), last - first);
  const longest = Math.max(busy, SHORTEST_AXIS) * LONGEST_GAP;
  const squeezed = gaps.filter(({ start, end }) => end - start > 2 * longest);

  // The points of a piecewise linear map from time to position. Compressed periods are flatter.
  const [times, widths] = [[first], [0]];
  const reach = (time: number, width?: number) => {
    widths.push((widths.at(-1) ?? 0) + (width ?? time - (times.at(-1) ?? 0)));
    times.push(time);
  };
  for (const { start, end } of squeezed) {
    reach(start);
    reach(end, longest);
  }
  reach(last);
  const places = widths.map((width) => width / (widths.at(-1) ?? 1));
  return {
    place: (time) => interpolate(times, places, time),
    time: (place) => interpolate(places, times, place),
    squeezed,
    seconds: last - first,
  };
}

function interpolate(from: number[], to: number[], value: number): number {
  const next = from.findIndex((corner) => corner > value);
  if (next <= 0) return to.at(next) ?? 0;
  const [a = 0, b = 0] = from.slice(next - 1);
  const [c = 0, d = 0] = to.slice(next - 1);
  return c + ((value - a) / (b - a)) * (d - c);
}
