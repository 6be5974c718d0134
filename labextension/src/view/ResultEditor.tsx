import { useState } from 'preact/hooks';

import type { Row } from '../models';
import { Button } from './Button';
import { useSender } from './commands';
import { Editor } from './Editor';
import { Feedback } from './Feedback';

/** Forks at a step, with another result in place of its own. */
export function ResultEditor({ row }: { row: Row }) {
  const [editing, setEditing] = useState(false);
  const [edited, setEdited] = useState<string | null>(null);
  const expanding = useSender();
  const forking = useSender();
  const target = { panel: row.panel, step: row.id };

  // Editing a clipped result would silently drop the rest of it from the fork.
  const whole = row.output?.omitted ? null : (row.output?.text ?? '');
  const text = editing ? (edited ?? whole) : null;

  function open() {
    setEditing(true);
    if (whole === null) expanding.send({ type: 'expand', ...target });
  }

  function close() {
    setEditing(false);
    setEdited(null);
  }

  return (
    <div class="da-result-editor">
      {text !== null && (
        <Editor label="Result" text={text} readOnly={forking.busy} onEdit={setEdited} />
      )}
      <div class="da-controls">
        {text !== null && (
          <Button
            look="primary"
            busy={forking.busy}
            onPress={() => forking.send({ type: 'fork', ...target, output: text }, close)}
          >
            Fork with this result
          </Button>
        )}
        <Button busy={expanding.busy || forking.busy} onPress={text === null ? open : close}>
          {text === null ? 'Edit result' : 'Discard edits'}
        </Button>
        {text !== null && (
          <span class="da-quiet">
            {row.output_format === 'json' ? 'JSON' : 'Plain text'}. This session stays as it is.
          </span>
        )}
      </div>
      <Feedback sender={expanding} />
      <Feedback sender={forking} accepted="The new session is shown below." />
    </div>
  );
}
