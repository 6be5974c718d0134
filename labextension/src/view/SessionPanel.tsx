import { Fragment } from 'preact';

import type { Panel, Row } from '../models';
import { Allowed } from './Allowed';
import { ApproveAll, Gates } from './ApproveAll';
import { CommandButton } from './Button';
import { useSender } from './commands';
import { Feedback } from './Feedback';
import { count } from './format';
import { MessageBox } from './MessageBox';
import { Notice } from './Notice';
import { Queue } from './Queue';
import { Run } from './Run';
import { sections } from './sections';
import { Steps } from './Steps';

export function SessionPanel({ panel, rows }: { panel: Panel; rows: Row[] }) {
  const { queued = [], allowed = [] } = panel;
  const runs = panel.runs.filter((run) => !queued.some(({ id }) => id === run.id));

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
      <Gates>
        {sections(runs, rows).map(({ run, rows: own, after }) => (
          <Fragment key={run?.id ?? ''}>
            {run && <Run panel={panel.id} run={run} rows={own} />}
            <Steps rows={after} />
          </Fragment>
        ))}
        <ApproveAll rows={rows} />
      </Gates>
      <More panel={panel} type="later" />
      {panel.runs.length + rows.length === 0 && <p class="da-quiet">No steps here.</p>}
      <Queue panel={panel.id} queued={queued} />
      <Allowed panel={panel.id} tools={allowed} />
      <MessageBox panel={panel} />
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
