import type { Panel, Row } from '../protocol';
import { CommandButton } from './Button';
import { useSender } from './commands';
import { Feedback } from './Feedback';
import { count } from './format';
import { Notice } from './Notice';
import { Run } from './Run';
import { Steps } from './Steps';

export function SessionPanel({ panel, rows }: { panel: Panel; rows: Row[] }) {
  const rowsOfRun = new Map(panel.runs.map((run) => [run.id, [] as Row[]]));
  const outsideRuns: Row[] = [];
  for (const row of rows.toSorted((a, b) => a.number - b.number)) {
    (rowsOfRun.get(row.run) ?? outsideRuns).push(row);
  }

  return (
    <section class="da-panel" data-session={panel.session}>
      <header class="da-panel-head">
        <h3 class="da-anchor" tabIndex={-1}>
          <bdi>{panel.session}</bdi>
        </h3>
        {panel.origin && <bdi class="da-quiet">{panel.origin}</bdi>}
      </header>
      {panel.notices.map(({ level, text }) => (
        <Notice key={text} level={level} text={text} />
      ))}
      <More panel={panel} type="earlier" />
      <Steps rows={outsideRuns} />
      {panel.runs.map((run) => (
        <Run key={run.id} panel={panel.id} run={run} rows={rowsOfRun.get(run.id) ?? []} />
      ))}
      <More panel={panel} type="later" />
      {panel.runs.length + rows.length === 0 && <p class="da-quiet">No steps here.</p>}
    </section>
  );
}

function More({ panel, type }: { panel: Panel; type: 'earlier' | 'later' }) {
  const sender = useSender();
  if (!panel[type]) return null;
  return (
    <div class="da-earlier">
      <div class="da-controls">
        <CommandButton sender={sender} command={{ type, panel: panel.id }}>
          Show {type} steps
        </CommandButton>
        <span class="da-quiet">{count(panel[type], 'step')} not shown</span>
      </div>
      <Feedback sender={sender} />
    </div>
  );
}
