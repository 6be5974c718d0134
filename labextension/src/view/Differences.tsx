/** How the files and variables of a sandbox have changed. */

import type { Difference, Differences as Found } from '../models';
import { Code } from './Code';

const SIGNS = { added: '+', changed: '~', removed: '−' };
const MOST_IN_A_LINE = 6;

function Name({ difference }: { difference: Difference }) {
  return (
    <span class="da-difference" data-change={difference.change}>
      <span role="img" aria-label={difference.change}>
        {SIGNS[difference.change]}
      </span>{' '}
      <bdi>{difference.name}</bdi>
    </span>
  );
}

/** The names alone, for a row that is closed. */
export function DifferencesLine({ found }: { found: Found }) {
  const shown = found.listed.slice(0, MOST_IN_A_LINE);
  const more = found.more + found.listed.length - shown.length;
  return (
    <p class="da-remarks da-changed">
      {(['variable', 'file'] as const).map((kind) => {
        const some = shown.filter((each) => each.kind === kind);
        return (
          some.length > 0 && (
            <span key={kind}>
              <span class="da-quiet">{kind === 'file' ? 'Files' : 'Variables'}</span>
              {some.map((each) => (
                <Name key={each.name} difference={each} />
              ))}
            </span>
          )
        );
      })}
      {more > 0 && <span class="da-quiet">and {more.toLocaleString('en')} more</span>}
    </p>
  );
}

export function Differences({ found }: { found: Found }) {
  return (
    <ul class="da-differences">
      {found.listed.map((each) => (
        <li key={each.kind + each.name}>
          <Name difference={each} />{' '}
          <bdi class="da-quiet">
            {each.kind} · {each.about}
          </bdi>
          {each.diff && <Code listing={each.diff} />}
        </li>
      ))}
      {found.more > 0 && <li class="da-quiet">and {found.more.toLocaleString('en')} more</li>}
    </ul>
  );
}
