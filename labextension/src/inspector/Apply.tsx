/** Copies a session's changes to files into the user's folder, after showing them. */

import { useState } from 'preact/hooks';

import type { Link } from '../kernel/link';
import { Action } from '../lab/Action';
import type { ApplyPlan } from '../models';
import { Differences } from '../view/Differences';
import { count } from '../view/format';
import { Notice } from '../view/Notice';

export function Apply({ link, session, folder }: { link: Link; session: string; folder: string }) {
  const [plan, setPlan] = useState<ApplyPlan | null>(null);
  const [said, say] = useState<{ level: 'info' | 'error'; text: string } | null>(null);
  const fail = (error: Error) => say({ level: 'error', text: error.message });

  function show() {
    say(null);
    link.call<ApplyPlan>('apply_plan', { session }).then(setPlan, fail);
  }

  function apply(mark: string) {
    setPlan(null);
    const done = () => say({ level: 'info', text: `Applied to ${folder}` });
    link.call('apply', { session, mark }).then(done, fail);
  }

  if (!plan) {
    return (
      <div class="da-apply">
        <div class="da-controls">
          <Action onPress={show}>
            Apply to <bdi>{folder}</bdi>…
          </Action>
          <span class="da-quiet">Shows the session's latest changes first.</span>
        </div>
        {said && <Notice {...said} />}
      </div>
    );
  }
  const { differences, conflicts, skipped, mark } = plan;
  const changes = differences.listed.length + differences.more;
  return (
    <div class="da-apply" role="region" aria-label="Changes to apply">
      <h3>{changes ? `${count(changes, 'change')} to ${folder}` : `Nothing to apply to ${folder}`}</h3>
      <Differences found={differences} />
      {conflicts.length > 0 && (
        <Notice
          level="error"
          text={`Nothing can be applied, because you have changed these too: ${conflicts.join(', ')}`}
        />
      )}
      {skipped.length > 0 && (
        <Notice level="info" text={`These are left as they are: ${skipped.join(', ')}`} />
      )}
      <div class="da-controls">
        <Action onPress={() => setPlan(null)}>Close</Action>
        {changes > 0 && conflicts.length === 0 && (
          <Action primary onPress={() => apply(mark)}>
            Apply
          </Action>
        )}
      </div>
    </div>
  );
}
