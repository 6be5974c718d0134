import { UUID } from '@lumino/coreutils';
import { useMemo } from 'preact/hooks';

import { Board } from '../kernel/board';
import { useWatched } from '../kernel/hooks';
import type { Link } from '../kernel/link';
import type { Spec } from '../models';
import { SendContext } from '../view/commands';
import { Notice } from '../view/Notice';
import { Timeline } from '../view/Timeline';

/** Part of a session as a timeline, in which the user can approve calls and fork. */
export function BoardView({ link, ...spec }: { link: Link } & Omit<Spec, 'id'>) {
  const board = useMemo(() => {
    const id = UUID.uuid4();
    return new Board(link, id, { specs: [{ id, ...spec }], panels: [], rows: [] });
  }, [link, JSON.stringify(spec)]);
  const { feed } = useWatched(board);
  if (!feed.value) return feed.refusal ? <Notice level="error" text={feed.refusal} /> : null;
  return (
    <SendContext.Provider value={board.send}>
      <Timeline picture={board.picture()} offline={board.offline} legend={false} />
    </SendContext.Provider>
  );
}
