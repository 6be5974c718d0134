/**
 * The inspector: one session's calls over time and its state at any step, or two sessions compared.
 */

import { useLayoutEffect, useState } from 'preact/hooks';

import type { Feed } from '../kernel/feed';
import { useFeed, useWatched } from '../kernel/hooks';
import type { Link } from '../kernel/link';
import type { Overview, Waterfall as Picture } from '../models';
import { count, spending } from '../view/format';
import { Notice } from '../view/Notice';
import { VIEW } from '../view/Timeline';
import { Comparison } from './Comparison';
import { StepPane } from './StepPane';
import { FIRST_WINDOW, Waterfall } from './Waterfall';

/** What to show on opening. */
export interface Wish {
  step?: number;
  compare?: boolean;
}

interface Props {
  link: Link;
  overview: Feed<Overview>;
  session: string;
  wish: Wish;
}

export function Inspector({ link, overview, session, wish }: Props) {
  const [step, setStep] = useState(wish.step ?? 1);
  const [other, setOther] = useState('');
  const [window, setWindow] = useState(FIRST_WINDOW);
  const feed = useFeed<Picture>(link, 'waterfall', { session, ...window });
  const all = useWatched(overview).value?.rows ?? [];
  const own = all.find((row) => row.key === session);
  const others = all.filter((row) => row !== own).sort((a, b) => b.order - a.order);

  useLayoutEffect(() => {
    const relative = others.find((row) => row.key === own?.under || row.under === session);
    if (wish.step) setStep(wish.step);
    if (wish.step ?? wish.compare) setOther(wish.step ? '' : ((relative ?? others[0])?.key ?? ''));
  }, [wish]);

  const picture = feed.value;
  return (
    <div class={`${VIEW} da-inspector`}>
      {picture && (
        <header class="da-inspector-head" data-run-status={picture.status}>
          <h2>
            <bdi>{picture.name}</bdi>
          </h2>
          <span class="da-run-status">{picture.status}</span>
          <bdi class="da-quiet">
            {[count(picture.total, 'step'), spending(picture.usage), picture.origin]
              .filter(Boolean)
              .join(' · ')}
          </bdi>
          <label>
            Compare with
            <select value={other} onChange={(event) => setOther(event.currentTarget.value)}>
              <option value="">nothing</option>
              {others.map(({ key, name }) => (
                <option key={key} value={key}>
                  {name}
                </option>
              ))}
            </select>
          </label>
        </header>
      )}
      {feed.refusal && <Notice level="error" text={feed.refusal} />}
      {!link.live && <Notice level="info" text="No kernel is connected, so this may be old." />}
      {picture && other && <Comparison key={other} link={link} left={session} right={other} />}
      {picture && !other && picture.total > 0 && (
        <>
          <Scrubber step={step} total={picture.total} onMove={setStep} />
          <div class="da-inspector-body">
            <Waterfall picture={picture} step={step} onSelect={setStep} onWindow={setWindow} />
            <StepPane link={link} session={session} step={Math.min(step, picture.total)} />
          </div>
        </>
      )}
    </div>
  );
}

function Scrubber(props: { step: number; total: number; onMove: (step: number) => void }) {
  const { step, total, onMove } = props;
  return (
    <div class="da-scrubber">
      <span class="da-figure">
        As of step {step.toLocaleString('en')} of {total.toLocaleString('en')}
      </span>
      <input
        type="range"
        aria-label="As of step"
        min={1}
        max={total}
        value={step}
        onInput={(event) => onMove(event.currentTarget.valueAsNumber)}
      />
    </div>
  );
}
