/** What the timeline needs from its host, which is the widget or the extension. */

import type { Command, Picture } from './models';

export interface Host {
  picture(): Picture;
  /** Calls `listener` after each change. Returns a function that unsubscribes. */
  subscribe(listener: () => void): () => void;
  /** Rejects with the kernel's message if the command is refused. Absent if there is no kernel. */
  send?: (command: Command) => Promise<void>;
  /** Why `send` is absent. By default the view says that there is no kernel. */
  offline?: string;
}

/** Adds a code cell below the timeline, and returns whether it could. */
export type InsertCell = (code: string) => boolean;
