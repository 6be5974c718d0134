/** A button that approves all gates on screen, except those that need individual review. */

import { type ComponentChildren, createContext } from 'preact';
import { useContext, useLayoutEffect, useMemo, useState } from 'preact/hooks';

import type { Row } from '../models';
import { CommandButton } from './Button';
import { useSender } from './commands';
import { Feedback } from './Feedback';
import { count } from './format';

type Mark = (step: string, editing: boolean) => void;

// Two contexts, so that a gate is not drawn again when another one is edited.
const Edited = createContext<readonly string[]>([]);
const MarkEdited = createContext<Mark | null>(null);

/** Wraps a group of gates and their `ApproveAll`. */
export function Gates({ children }: { children: ComponentChildren }) {
  const [edited, setEdited] = useState<string[]>([]);
  const mark = useMemo<Mark>(
    () => (step, editing) =>
      setEdited((steps) => (editing ? [...steps, step] : steps.filter((other) => other !== step))),
    [],
  );
  return (
    <MarkEdited.Provider value={mark}>
      <Edited.Provider value={edited}>{children}</Edited.Provider>
    </MarkEdited.Provider>
  );
}

/** While arguments are being edited, those on screen are not the ones that would be approved. */
export function useLeftOut(step: string, editing: boolean): void {
  const mark = useContext(MarkEdited);
  useLayoutEffect(() => {
    if (!editing) return;
    mark?.(step, true);
    return () => mark?.(step, false);
  }, [mark, step, editing]);
}

export function ApproveAll({ rows }: { rows: Row[] }) {
  const edited = useContext(Edited);
  const sender = useSender();
  const waiting = rows.flatMap((row) => [row, ...(row.child?.gates ?? [])]).filter((r) => r.gate);
  const plain = waiting.filter((row) => row.gate?.routine && !edited.includes(row.id));
  const left = waiting.length - plain.length;
  if (plain.length < 2) return null;
  const steps = plain.map(({ panel, id }) => ({ panel, step: id }));
  return (
    <div class="da-approve-all">
      <div class="da-controls">
        <CommandButton sender={sender} command={{ type: 'approve_all', steps }}>
          Approve all waiting
        </CommandButton>
        <span class="da-quiet">
          {count(plain.length, 'call')}
          {left > 0 && `, and not the ${left} to be decided one by one`}
        </span>
      </div>
      <Feedback sender={sender} />
    </div>
  );
}
