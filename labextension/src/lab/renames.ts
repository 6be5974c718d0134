/**
 * Moves a journal when its notebook is renamed. If a kernel may have it open, the kernel moves it.
 */

import { Notification } from '@jupyterlab/apputils';
import type { Contents, Kernel, ServiceManager } from '@jupyterlab/services';

import { Refusal, request, serverRoot } from '../kernel/request';

const PATIENCE_MS = 8000;

const journalOf = (notebook: string) => notebook.replace(/\.ipynb$/, '.agent.duckdb');

export function followRenames(services: ServiceManager.IManager): void {
  services.contents.fileChanged.connect((_, { type, oldValue, newValue }) => {
    const from = oldValue?.path;
    // The next notebook of that name, such as Untitled, must not inherit a deleted one's runs.
    const aside = from?.replace(/(?=\.ipynb$)/, `.deleted-${Date.now()}`);
    const to = type === 'delete' ? aside : newValue?.path;
    if (!['rename', 'delete'].includes(type) || !from || !to || from === to) return;
    follow(services, from, to, type === 'rename').catch((error: unknown) => {
      const why = error instanceof Error ? error.message : String(error);
      Notification.error(`The journal of ${from} was not moved: ${why}`, { autoClose: false });
    });
  });
}

async function follow(services: ServiceManager.IManager, from: string, to: string, lives: boolean) {
  const { contents, sessions } = services;
  const isNotebook = from.endsWith('.ipynb') && to.endsWith('.ipynb');
  let moved = false;
  // A Jupyter session has the old path or the new one, depending on whether it has been updated.
  for (const { path, kernel } of lives ? [...sessions.running()] : []) {
    const known = [from, to].find((place) => path === place || path.startsWith(`${place}/`));
    if (known === undefined || !kernel || !path.endsWith('.ipynb')) continue;
    const rest = path.slice(known.length);
    const journal = journalOf(isNotebook ? from : to + rest);
    if (await exists(contents, journal)) moved = await ask(services, kernel, from + rest, to + rest);
  }
  if (moved || !isNotebook || !(await exists(contents, journalOf(from)))) return;
  if (await exists(contents, journalOf(to))) throw new Error(`${journalOf(to)} exists.`);
  // Move the write-ahead log first. Alone it is harmless, but a journal without it lacks commits.
  for (const suffix of ['.wal', '']) {
    const file = journalOf(from) + suffix;
    if (await exists(contents, file)) await contents.rename(file, journalOf(to) + suffix);
  }
}

/** Returns false if the kernel has not loaded durable-agent. */
async function ask(services: ServiceManager.IManager, model: Kernel.IModel, from: string, to: string) {
  const kernel = services.kernels.connectTo({ model, handleComms: false });
  try {
    await request(kernel, 'renamed', { root: serverRoot(), old: from, new: to }, PATIENCE_MS);
    return true;
  } catch (error) {
    if (error instanceof Refusal) throw error;
    return false;
  } finally {
    kernel.dispose();
  }
}

function exists(contents: Contents.IManager, path: string): Promise<boolean> {
  return contents.get(path, { content: false }).then(
    () => true,
    () => false,
  );
}
