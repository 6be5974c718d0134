/** A banner above the notebook, which says why its runs cannot resume automatically. */

import type { ComponentChildren } from 'preact';

import { useWatched } from '../kernel/hooks';
import type { Plan } from '../models';
import { escapeInvisible } from '../view/ExactJson';
import { count } from '../view/format';
import { Notice } from '../view/Notice';
import { VIEW } from '../view/Timeline';
import { Action } from './Action';
import type { Comeback } from './comeback';

export function Banner({ comeback, automatic }: { comeback: Comeback; automatic: boolean }) {
  const { plan, starting, dismissed } = useWatched(comeback);
  if (!plan || dismissed) return null;
  if (plan.offer) return <Offer comeback={comeback} {...plan.offer} />;
  if (plan.under_way || starting) {
    return (
      <Frame comeback={comeback}>
        <p>Running the set-up…</p>
      </Frame>
    );
  }
  if (plan.runs === 0 || !comeback.hasSteps || (plan.unasked && automatic)) return null;
  return <Question comeback={comeback} plan={plan} />;
}

function Frame({ comeback, children }: { comeback: Comeback; children: ComponentChildren }) {
  return (
    <div class={`${VIEW} da-banner`} role="status">
      {children}
      {comeback.refusal && <Notice level="error" text={comeback.refusal} />}
    </div>
  );
}

function Offer({ comeback, journal, orphan }: { comeback: Comeback } & NonNullable<Plan['offer']>) {
  return (
    <Frame comeback={comeback}>
      <p>
        This notebook has no journal, but <bdi class="da-name">{journal}</bdi> holds the same
        prompts.{' '}
        {orphan ? 'Its notebook is gone, so it can move here.' : 'This one can go on from a copy.'}
      </p>
      <div class="da-controls">
        <Action primary onPress={() => void comeback.answerOffer(true)}>
          Use that journal
        </Action>
        <Action onPress={() => void comeback.answerOffer(false)}>Start a new one</Action>
      </div>
    </Frame>
  );
}

function Question({ comeback, plan }: { comeback: Comeback; plan: Plan }) {
  const { stopped, unknown, more } = plan;
  const doubtful = plan.todo.filter((id) => id in more || unknown.includes(id));
  const cells = plan.todo.map((id) => comeback.numberOf(id)).join(', ');
  const noun = plan.todo.length === 1 ? 'cell' : 'cells';
  const runs = cells && `runs ${plan.partly ? 'the set-up statements of ' : ''}${noun} ${cells}`;
  const restores = plan.restores.length > 0 && `restores ${plan.restores.join(', ')}`;
  const stoppedAt = stopped?.cell;
  return (
    <Frame comeback={comeback}>
      {stopped && (
        <p>
          <strong>
            Set-up stopped at {stopped.cell ? `cell ${comeback.numberOf(stopped.cell)}` : 'a snapshot'}
          </strong>
          {stopped.error === null ? ', which killed the kernel.' : ', which failed: '}
          <bdi>{stopped.error}</bdi>
        </p>
      )}
      {plan.held && (
        <p>
          <strong>The crash that you armed has fired.</strong> Nothing goes on until you ask, so the
          journal is as the kill left it.
        </p>
      )}
      <p>
        {count(plan.runs, 'unfinished run')} {plan.runs === 1 ? 'waits' : 'wait'} for set-up. Resume{' '}
        {[restores, runs].filter(Boolean).join(', and ')}.
        {plan.foreign && ' Another user wrote this journal, so its runs will stay paused.'}
      </p>
      {doubtful.map((id) => (
        <details key={id} open={id in more}>
          <summary>
            Cell {comeback.numberOf(id)}
            {unknown.includes(id) ? ' has not been run by you' : ''}
            {unknown.includes(id) && id in more ? ', and' : ''}
            {id in more && ' does more than set up: '}
            {id in more && <code>{escapeInvisible(more[id] ?? '')}</code>}
          </summary>
          <pre class="da-code" tabIndex={0}>
            {escapeInvisible((plan.code[id] ?? '').replaceAll('\t', '    '))}
          </pre>
        </details>
      ))}
      <div class="da-controls">
        <Action primary onPress={() => void comeback.start(true)}>
          Resume
        </Action>
        {stoppedAt && <Action onPress={() => comeback.reveal(stoppedAt)}>Show the cell</Action>}
        <Action onPress={() => comeback.update({ dismissed: true })}>Not now</Action>
        {doubtful.length > 0 && (
          <span class="da-quiet">After Resume you are not asked again, unless a cell changes.</span>
        )}
      </div>
    </Frame>
  );
}
