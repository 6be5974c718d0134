import type { JSX } from 'preact';

import type { Standing } from './standing';

const RING = <circle r="6" />;
const DOTTED_RING = <circle r="6" pathLength={16} stroke-dasharray="0.1 1.9" />;

/** Each has its own shape, so colour is never needed. Each is drawn around the origin. */
const OUTCOMES: Record<Standing, JSX.Element> = {
  planned: DOTTED_RING,
  waiting: <path class="da-bold" d="M-2.5-4.5v9M2.5-4.5v9" />,
  running: <path class="da-bold da-spin" d="M0-6a6 6 0 1 1-6 6" />,
  retrying: <path d="M5.6 2a6 6 0 1 1-.6-5.3M5.5-7v4h-4" />,
  'cut-off': DOTTED_RING,
  done: (
    <>
      <circle class="da-solid" r="6.5" />
      <path class="da-knockout" d="M-3 .2l2.2 2.3 4-4.7" />
    </>
  ),
  failed: <path class="da-bold" d="M-4.5-4.5l9 9M4.5-4.5l-9 9" />,
  denied: (
    <>
      {RING}
      <path d="M-4.2 4.2l8.4-8.4" />
    </>
  ),
  interrupted: (
    <>
      <path class="da-solid" d="M0-8.5l8.5 8.5-8.5 8.5-8.5-8.5z" />
      <path class="da-knockout" d="M-2.2-2.2a2.2 2.2 0 1 1 3.3 1.9c-.8.5-1.1.8-1.1 1.5M0 4.2v.1" />
    </>
  ),
  cancelled: <rect class="da-solid" x="-4" y="-4" width="8" height="8" />,
};

/** A step's two marks: on the left its intent, and on the right its outcome. */
export function Marks({ intent, standing }: { intent: boolean; standing: Standing }) {
  return (
    <svg class={`da-marks da-is-${standing}`} viewBox="0 0 44 20" aria-hidden="true">
      {intent && <path class="da-link" d="M15 10h9" />}
      <circle class={`da-intent ${intent ? 'da-solid' : 'da-hollow'}`} cx="10" cy="10" r="4.5" />
      <g class="da-outcome" transform="translate(33 10)">
        {OUTCOMES[standing]}
      </g>
    </svg>
  );
}
