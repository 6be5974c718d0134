/** Sessions under their parents and owners, with a search of names and contents. */

import { useEffect, useState } from 'preact/hooks';

import type { Link } from '../kernel/link';
import type { Hit, SessionRow } from '../models';
import { cost, count } from '../view/format';
import { Action } from './Action';

export type Inspect = (session: string, step?: number) => void;

const PAGE = 100;
const DEEPEST = 8;
const TYPING_MS = 200;

/** Depth first, with the newest family first. The ancestors of a match are included. */
function outline(sessions: SessionRow[], matches: (session: SessionRow) => boolean) {
  const byId = new Map(sessions.map((session) => [session.key, session]));
  const wanted = new Set(sessions.filter(matches));
  const children = new Map<SessionRow | undefined, SessionRow[]>();
  for (const session of wanted) {
    const parent = byId.get(session.under ?? '');
    if (parent) wanted.add(parent);
    if (!children.get(parent)?.push(session)) children.set(parent, [session]);
  }
  const below = (parent: SessionRow | undefined, depth: number) =>
    (children.get(parent) ?? [])
      .sort((a, b) => (parent ? b.order - a.order : a.order - b.order))
      .map((session) => ({ session, depth }));
  const [lines, stack] = [[] as ReturnType<typeof below>, below(undefined, 0)];
  for (let line = stack.pop(); line; line = stack.pop()) {
    lines.push(line);
    stack.push(...below(line.session, line.depth + 1));
  }
  return lines;
}

function useHits(link: Link, text: string): Map<string, number> {
  const [found, setFound] = useState({ text: '', hits: [] as Hit[] });
  useEffect(() => {
    const search = () => {
      link.call<Hit[]>('search', { text }).then(
        (hits) => setFound({ text, hits }),
        () => null,
      );
    };
    const timer = text ? setTimeout(search, TYPING_MS) : undefined;
    return () => clearTimeout(timer);
  }, [link, text]);
  return new Map((found.text === text ? found.hits : []).map((hit) => [hit.session, hit.step]));
}

interface Props {
  link: Link;
  sessions: SessionRow[];
  inspect: Inspect;
}

export function SessionTree({ link, sessions, inspect }: Props) {
  const [typed, setTyped] = useState('');
  const [most, setMost] = useState(PAGE);
  const text = typed.trim().toLowerCase();
  const hits = useHits(link, text);
  const lines = outline(
    sessions,
    ({ key, name, status }) => name.toLowerCase().includes(text) || status === text || hits.has(key),
  );
  return (
    <>
      <input
        type="search"
        aria-label="Search sessions"
        placeholder="Search names, prompts and results"
        value={typed}
        onInput={(event) => setTyped(event.currentTarget.value)}
      />
      {lines.length === 0 && <p class="da-quiet">{text ? 'Nothing matches.' : 'None yet.'}</p>}
      <ul class="da-tree">
        {lines.slice(0, most).map(({ session, depth }) => (
          <li
            key={session.key}
            class={depth ? 'da-branch' : undefined}
            style={{ '--da-depth': Math.min(depth, DEEPEST) }}
            aria-level={depth + 1}
            data-session={session.name}
            data-run-status={session.status}
          >
            <Entry session={session} hit={hits.get(session.key)} inspect={inspect} />
          </li>
        ))}
      </ul>
      {lines.length > most && <Action onPress={() => setMost(most + PAGE)}>Show more</Action>}
    </>
  );
}

function Entry({ session, hit, inspect }: { session: SessionRow; hit?: number; inspect: Inspect }) {
  const { input_tokens: sent, output_tokens: received } = session.usage;
  const spent = [count(sent + received, 'token'), sent + received > 0 && cost(session.usage)];
  const facts = [count(session.steps, 'step'), ...spent, session.origin];
  return (
    <button type="button" title={session.name} onClick={() => inspect(session.key, hit)}>
      <bdi class="da-name">{session.name}</bdi> <span class="da-run-status">{session.status}</span>{' '}
      <bdi class="da-quiet">
        {[...facts, hit && `found in step ${hit}`].filter(Boolean).join(' · ')}
      </bdi>
    </button>
  );
}
