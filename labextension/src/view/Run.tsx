import type { Row, RunAction, RunPicture } from '../models';
import { Answer } from './Answer';
import { CommandButton } from './Button';
import { useSender } from './commands';
import { Feedback } from './Feedback';
import { spending } from './format';
import { Notice } from './Notice';
import { Steps } from './Steps';
import { Age } from './Timing';
import { WithNames } from './WithNames';

const ACTION_LABELS: Record<RunAction, string> = {
  pause: 'Pause',
  resume: 'Resume',
  cancel: 'Cancel',
  again: 'Run again',
  continue: 'Continue with the new values',
  restart: 'Start again',
};

export function Run({ panel, run, rows }: { panel: string; run: RunPicture; rows: Row[] }) {
  const sender = useSender();
  const spent = run.usage.input_tokens + run.usage.output_tokens > 0;
  return (
    <div class="da-run" data-run-status={run.status}>
      <header class="da-run-head">
        <span class="da-run-status da-anchor" tabIndex={-1} aria-live="polite" aria-atomic="true">
          <span class="da-unseen">Run of {run.agent}: </span>
          <span>{run.status}</span>
        </span>
        <span class="da-quiet">
          <bdi>{run.agent}</bdi>
          {run.model && !run.scripted && (
            <>
              {' · '}
              <bdi>{run.model}</bdi>
            </>
          )}
        </span>
        {run.scripted && <span class="da-badge">scripted model</span>}
        {run.from_journal && <span class="da-badge">from the journal</span>}
        {run.answered_at !== undefined && <Age at={run.answered_at} />}
        <span class="da-controls">
          {spent && <span class="da-figure">{spending(run.usage)}</span>}
          {run.actions.map((type) => (
            <CommandButton key={type} sender={sender} command={{ type, panel, run: run.id }}>
              {ACTION_LABELS[type]}
            </CommandButton>
          ))}
        </span>
      </header>
      {run.budgets && (
        <p class="da-budgets">
          {run.budgets.map(({ text, share }, index) => (
            <span key={index} class="da-figure">
              {share !== null && <meter aria-label="Budget spent" value={share} high={0.8} optimum={0} />}
              {text}
            </span>
          ))}
        </p>
      )}
      <Feedback sender={sender} />
      {run.redone && (
        <p class="da-redone">
          <WithNames text={run.redone} />
        </p>
      )}
      {run.reason && (
        <Notice level={run.status === 'failed' ? 'error' : 'info'} text={run.reason} />
      )}
      {run.fork_at && (
        <div class="da-controls da-fork-offer">
          <CommandButton
            look="primary"
            sender={sender}
            command={{ type: 'fork', panel, step: run.fork_at.step, output: null }}
          >
            Fork from step {run.fork_at.number}
          </CommandButton>
        </div>
      )}
      {rows.length === 0 && (
        <p class="da-run-prompt">
          <bdi>{run.prompt}</bdi>
        </p>
      )}
      <Steps rows={rows} />
      {run.answer && <Answer {...run.answer} />}
    </div>
  );
}
