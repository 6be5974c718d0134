/** The transcript and the documents, as of a step. */

import { useLayoutEffect, useRef, useState } from 'preact/hooks';

import { useFeed } from '../kernel/hooks';
import { Action } from '../lab/Action';
import type { Clip, Moment } from '../models';
import { escapeInvisible } from '../view/ExactJson';
import { count } from '../view/format';
import { Notice } from '../view/Notice';
import type { Place } from './StepPane';

const PAGE = 30;

export function Transcript({ link, session, step }: Place) {
  const [messages, setMessages] = useState(PAGE);
  const [whole, setWhole] = useState(false);
  const feed = useFeed<Moment>(link, 'moment', { session, step, messages, whole });
  const rows = feed.value?.rows.toSorted((a, b) => a.number - b.number) ?? [];
  const list = useRef<HTMLOListElement>(null);
  useLayoutEffect(
    () => list.current?.lastElementChild?.scrollIntoView({ block: 'nearest' }),
    [rows.at(-1)?.key],
  );
  if (feed.refusal) return <Notice level="error" text={feed.refusal} />;
  return (
    <>
      {!!feed.value?.earlier && (
        <div class="da-controls">
          <Action onPress={() => setMessages(messages * 3)}>Show earlier messages</Action>
          <span class="da-quiet">{count(feed.value.earlier, 'message')} not shown</span>
        </div>
      )}
      <ol ref={list} class="da-transcript">
        {rows.map(({ key, role, step, text, calls, images }) => (
          <li key={key} data-role={role}>
            <p class="da-quiet">
              <strong>{role}</strong> · step {step}
              {images > 0 && ` · with ${count(images, 'image')}`}
            </p>
            {text.text && <Clipped clip={text} onMore={() => setWhole(true)} />}
            {calls.map((call, index) => (
              <pre key={index} class="da-code">
                {escapeInvisible(call)}
              </pre>
            ))}
          </li>
        ))}
      </ol>
    </>
  );
}

export function Documents({ link, session, step }: Place) {
  const [whole, setWhole] = useState(false);
  const feed = useFeed<Moment>(link, 'moment', { session, step, messages: 0, whole });
  if (feed.refusal) return <Notice level="error" text={feed.refusal} />;
  if (feed.value?.documents.length === 0) return <p class="da-quiet">No document yet.</p>;
  return (
    <>
      {feed.value?.documents.map(({ name, scope, value, changed }) => (
        <section key={scope + name} class="da-document">
          <h3>
            <bdi>{name}</bdi> {changed && <span class="da-badge">changed by this step</span>}{' '}
            {scope === 'journal' && (
              <span class="da-badge">shared; as this session last left it</span>
            )}
          </h3>
          <Clipped clip={value} onMore={() => setWhole(true)} />
        </section>
      ))}
    </>
  );
}

export function Clipped({ clip, onMore }: { clip: Clip; onMore: () => void }) {
  return (
    <>
      <pre class="da-code">{clip.text}</pre>
      {clip.omitted > 0 && (
        <div class="da-controls">
          <Action onPress={onMore}>Show all</Action>
          <span class="da-quiet">{count(clip.omitted, 'character')} not shown</span>
        </div>
      )}
    </>
  );
}
