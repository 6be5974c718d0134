/** What a model was sent. It is rebuilt from the journal, and checked against the intent's hash. */

import { Clipboard } from '@jupyterlab/apputils';
import { useState } from 'preact/hooks';

import { useFeed } from '../kernel/hooks';
import { Action } from '../lab/Action';
import type { ExactRequest } from '../models';
import { Notice } from '../view/Notice';
import { Clipped } from './Moment';
import type { Place } from './StepPane';

export function Request({ link, session, step }: Place) {
  const [choice, setChoice] = useState({ step, attempt: 0, whole: false });
  const asked = choice.step === step ? choice : { step, attempt: 0, whole: false };
  const params = { session, ...asked };
  const { value, refusal } = useFeed<ExactRequest & { rows: [] }>(link, 'request', params);
  if (refusal) return <p class="da-quiet">{refusal}</p>;
  if (!value) return null;

  async function copy() {
    const { body } = await link.call<ExactRequest>('request', { ...params, whole: true });
    Clipboard.copyToSystem(body.text);
  }

  return (
    <div class="da-request">
      <div class="da-controls">
        <Action onPress={() => void copy()}>Copy</Action>
        {value.attempts > 1 && (
          <label>
            Attempt
            <select
              value={asked.attempt || value.attempts}
              onChange={(event) => setChoice({ ...asked, attempt: +event.currentTarget.value })}
            >
              {Array.from({ length: value.attempts }, (_, index) => (
                <option key={index}>{index + 1}</option>
              ))}
            </select>
          </label>
        )}
        <bdi class="da-quiet">{value.address ?? 'scripted model'}</bdi>
        {value.verified && <span class="da-badge">matches the intent's hash</span>}
      </div>
      {!value.verified && (
        <Notice
          level="warning"
          text="This is not quite what was sent: its hash is not the intent's. A masked key does that."
        />
      )}
      <Clipped clip={value.body} onMore={() => setChoice({ ...asked, whole: true })} />
    </div>
  );
}
