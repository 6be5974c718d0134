/** The `durable-setup` tag. It is set automatically, unless the user has decided for that cell. */

import type { Cell, ICellModel } from '@jupyterlab/cells';

import type { CellReport } from '../models';

const TAG = 'durable-setup';
const KEY = 'durable_agent';

type Decider = 'auto' | 'user';

function tagsOf(cell: ICellModel): unknown[] {
  const tags: unknown = cell.getMetadata('tags');
  return Array.isArray(tags) ? tags : [];
}

function deciderOf(cell: ICellModel): Decider | undefined {
  return (cell.getMetadata(KEY) as { setup?: Decider } | null | undefined)?.setup;
}

export function isTagged(cell: ICellModel): boolean {
  return tagsOf(cell).includes(TAG);
}

export function setTagged(cell: ICellModel, tagged: boolean, by: Decider): void {
  const tags = [...tagsOf(cell).filter((tag) => tag !== TAG), ...(tagged ? [TAG] : [])];
  if (tagged !== isTagged(cell)) cell.setMetadata('tags', tags.length ? tags : undefined);
  cell.setMetadata(KEY, tagged || by === 'user' ? { setup: by } : undefined);
}

/** If the tag differs from what the extension last set, the user has changed it. */
export function report(cell: ICellModel): CellReport {
  const [tagged, decider] = [isTagged(cell), deciderOf(cell)];
  const byUser = decider === 'user' || tagged !== (decider === 'auto');
  return { id: cell.id, source: cell.sharedModel.getSource(), tagged, chosen: byUser ? tagged : null };
}

/**
 * Stores the user's choice in the cell's metadata, so that it survives the next change to the tag.
 */
export function noteChoice(cell: ICellModel): void {
  const { chosen } = report(cell);
  if (chosen !== null && deciderOf(cell) !== 'user') setTagged(cell, chosen, 'user');
}

export function retag(cell: ICellModel, needed: boolean): void {
  const { chosen, tagged } = report(cell);
  if (chosen === null && tagged !== needed) setTagged(cell, needed, 'auto');
}

export function drawBadge(cell: Cell): void {
  const drawn = cell.node.querySelector(':scope > .da-setup-badge');
  const wanted = cell.model.type === 'code' && isTagged(cell.model);
  cell.toggleClass('da-setup-cell', wanted);
  if (!wanted) drawn?.remove();
  if (!wanted || drawn) return;
  const badge = cell.node.appendChild(document.createElement('span'));
  badge.className = 'da-setup-badge';
  badge.textContent = TAG;
  badge.title = 'This cell sets an agent up, for workers and after a restart. Right-click to change that.';
}
