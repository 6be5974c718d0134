import { useState } from 'preact/hooks';

/** An id for labelling. Preact's own would clash: each widget loads its own copy of Preact. */
export function useElementId(): string {
  return useState(() => `da-${Math.random().toString(36).slice(2)}`)[0];
}
