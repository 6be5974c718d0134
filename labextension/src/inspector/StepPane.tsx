/** Beside the waterfall: the chosen step, and the session as of that step. */

import { useEffect, useState } from 'preact/hooks';

import type { Link } from '../kernel/link';
import { useElementId } from '../view/ids';
import { OpenRows } from '../view/StepRow';
import { BoardView } from './BoardView';
import { Documents, Transcript } from './Moment';
import { Request } from './Request';
import { Workspace } from './Workspace';

export interface Place {
  link: Link;
  session: string;
  step: number;
}

const TABS = { Step, Transcript, Documents, Workspace, Request };
const NAMES = Object.keys(TABS) as (keyof typeof TABS)[];
const SCRUBBING_MS = 60;

export function StepPane(place: Place) {
  const [index, setIndex] = useState(0);
  const id = useElementId();
  const Tab = TABS[NAMES[index] ?? 'Step'];

  function onKeyDown(event: KeyboardEvent) {
    const move = ['ArrowLeft', '', 'ArrowRight'].indexOf(event.key);
    if (move === -1) return;
    const next = (index + move - 1 + NAMES.length) % NAMES.length;
    setIndex(next);
    document.getElementById(`${id}-${next}`)?.focus();
  }

  return (
    <div class="da-pane">
      <div role="tablist" aria-label="As of this step" onKeyDown={onKeyDown}>
        {NAMES.map((name, at) => (
          <button
            key={name}
            id={`${id}-${at}`}
            type="button"
            role="tab"
            aria-selected={at === index}
            tabIndex={at === index ? 0 : -1}
            onClick={() => setIndex(at)}
          >
            {name}
          </button>
        ))}
      </div>
      <div role="tabpanel" aria-labelledby={`${id}-${index}`} tabIndex={0}>
        <Tab {...place} />
      </div>
    </div>
  );
}

/**
 * Each step shown needs a board in the kernel, so skip the steps that the user only scrubs past.
 */
function Step({ link, session, step }: Place) {
  const [settled, setSettled] = useState(step);
  useEffect(() => {
    const timer = setTimeout(() => setSettled(step), SCRUBBING_MS);
    return () => clearTimeout(timer);
  }, [step]);
  return (
    <OpenRows.Provider value>
      <BoardView link={link} session={session} first={settled} only />
    </OpenRows.Provider>
  );
}
