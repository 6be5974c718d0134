import { useState } from 'preact/hooks';

/** A unique id for a label. Preact's ids would clash, because each widget loads its own Preact. */
export function useElementId(): string {
  return useState(() => `da-${Math.random().toString(36).slice(2)}`)[0];
}
