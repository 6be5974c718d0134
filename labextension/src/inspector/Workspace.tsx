/** The files and variables of a session's sandbox, as of a step. */

import { useEffect, useState } from 'preact/hooks';

import { useFeed } from '../kernel/hooks';
import type { FileContent, Workspace as Picture, WorkspaceEntry } from '../models';
import { count } from '../view/format';
import { Notice } from '../view/Notice';
import { Apply } from './Apply';
import type { Place } from './StepPane';

export function Workspace(place: Place) {
  const { link, session, step } = place;
  const [text, setText] = useState('');
  const [open, setOpen] = useState('');
  const { value, refusal } = useFeed<Picture>(link, 'workspace', { session, step, text });
  if (refusal) return <Notice level="error" text={refusal} />;
  if (!value) return null;
  if (!value.exists) return <p class="da-quiet">This session has not used a sandbox.</p>;
  const files = value.rows.toSorted((a, b) => (a.name < b.name ? -1 : 1));
  return (
    <div class="da-workspace">
      {value.folder && <Apply key={session} link={link} session={session} folder={value.folder} />}
      <h3>Variables</h3>
      <ul aria-label="Variables">
        {value.variables.map((entry) => (
          <li key={entry.key}>
            <bdi class="da-entry">{entry.name}</bdi> <About entry={entry} />
          </li>
        ))}
        {value.variables.length === 0 && <li class="da-quiet">None.</li>}
      </ul>
      <h3>Files</h3>
      <input
        type="search"
        aria-label="Find a file"
        placeholder="Find a file"
        value={text}
        onInput={(event) => setText(event.currentTarget.value)}
      />
      <ul aria-label="Files">
        {files.map((entry) => (
          <li key={entry.key}>
            <button
              type="button"
              class="da-button da-button-quiet da-entry"
              aria-expanded={entry.key === open}
              onClick={() => setOpen(entry.key === open ? '' : entry.key)}
            >
              <bdi>{entry.name}</bdi>
            </button>{' '}
            <About entry={entry} />
            {entry.key === open && <Content {...place} entry={entry} />}
          </li>
        ))}
        {files.length === 0 && <li class="da-quiet">None.</li>}
        {value.more > 0 && <li class="da-quiet">and {count(value.more, 'more file')}</li>}
      </ul>
    </div>
  );
}

function About({ entry }: { entry: WorkspaceEntry }) {
  return (
    <>
      <bdi class="da-quiet">{entry.about}</bdi>{' '}
      {entry.changed && <span class="da-badge">changed by this step</span>}
    </>
  );
}

function Content({ link, session, step, entry }: Place & { entry: WorkspaceEntry }) {
  const [content, setContent] = useState<FileContent | Error | null>(null);
  useEffect(() => {
    let isCurrent = true;
    const show = (found: FileContent | Error) => isCurrent && setContent(found);
    link.call<FileContent>('file_content', { session, step, key: entry.key }).then(show, show);
    return () => void (isCurrent = false);
  }, [link, session, step, entry.key, entry.about]);
  if (!content) return null;
  if (content instanceof Error) return <Notice level="error" text={content.message} />;
  const { text, image } = content;
  if (image) {
    return (
      <div class="da-shown">
        <img alt={entry.name} src={`data:${image.media_type};base64,${image.data}`} />
      </div>
    );
  }
  if (!text) return <p class="da-quiet">It is too large to show, or is not text or an image.</p>;
  return (
    <>
      <pre class="da-code" tabIndex={0}>
        {text.text}
      </pre>
      {text.omitted > 0 && <p class="da-quiet">{count(text.omitted, 'character')} not shown</p>}
    </>
  );
}
