import { useLayoutEffect, useMemo, useRef, useState } from 'preact/hooks';

import { Feed, type Rows } from './feed';
import type { Link } from './link';
import type { Params } from './request';

interface Source {
  subscribe(listener: () => void): () => void;
}

/** Draws the component again whenever the source changes. */
export function useWatched<Watched extends Source>(source: Watched): Watched {
  const [, setChanges] = useState(0);
  useLayoutEffect(() => source.subscribe(() => setChanges((count) => count + 1)), [source]);
  return source;
}

/** When the params change, the old value stays until the new one has come. */
export function useFeed<Value extends Rows>(link: Link, method: string, params: Params) {
  const latest = useRef(params);
  latest.current = params;
  const feed = useMemo(() => new Feed<Value>(link, method, () => latest.current), [link, method]);
  useLayoutEffect(() => void feed.refresh(), [feed, JSON.stringify(params)]);
  return useWatched(feed);
}
