/**
 * Data that is kept up to date. When the kernel announces a change, the feed requests what differs
 * from the last answer. So a lost message or a new kernel needs no special handling.
 */

import { UUID } from '@lumino/coreutils';

import type { Increment } from '../models';
import type { Link } from './link';
import { Listeners } from './listeners';
import { type Params, Refusal } from './request';

export interface Rows {
  rows: { key: string }[];
}

interface IncrementOf<Value extends Rows> extends Increment {
  head: Partial<Value>;
  rows: Value['rows'];
}

export class Feed<Value extends Rows> {
  value: Value | null = null;
  /** Whether the value came from the kernel that is connected now. */
  current = false;
  refusal: string | null = null;
  private readonly listeners = new Listeners();
  private readonly name = UUID.uuid4();
  private seq = 0;
  private asking: Promise<void> | null = null;
  private stale = false;
  private unlink: (() => void) | null = null;

  /** If the params include a `board`, only changes to that board cause a refresh. */
  constructor(
    private readonly link: Link,
    private readonly method: string,
    private readonly params: () => Params,
    private readonly pauseMs = 0,
  ) {}

  get watched(): boolean {
    return this.listeners.size > 0;
  }

  /** Nothing is fetched while nobody listens. */
  subscribe(listener: () => void): () => void {
    const remove = this.listeners.add(listener);
    this.unlink ??= this.follow();
    return () => {
      remove();
      if (this.watched) return;
      this.unlink?.();
      this.unlink = null;
    };
  }

  private follow(): () => void {
    void this.refresh();
    return this.link.changes.add((change) => {
      const { board } = this.params();
      if (change === null) {
        this.current = false;
        this.listeners.emit();
      }
      if (!change || (typeof board === 'string' ? change.boards.includes(board) : change.journal)) {
        void this.refresh();
      }
    });
  }

  /** Sends one request at a time, however many changes are announced. */
  refresh(): Promise<void> {
    this.stale = true;
    this.asking ??= Promise.resolve().then(async () => {
      while (this.stale && this.link.live) {
        this.stale = false;
        await this.ask();
        if (this.pauseMs) await new Promise((done) => setTimeout(done, this.pauseMs));
      }
      this.asking = null;
    });
    return this.asking;
  }

  private async ask(): Promise<void> {
    const params = { ...this.params(), feed: this.name, seq: this.seq };
    try {
      const news = await this.link.call<IncrementOf<Value>>(this.method, params);
      const kept = news.whole ? [] : (this.value?.rows ?? []);
      const rows = new Map([...kept, ...news.rows].map((row) => [row.key, row]));
      for (const key of news.gone) rows.delete(key);
      const same = news.seq === this.seq && !news.whole;
      if (same && this.current) return;
      this.value = { ...this.value, ...news.head, rows: [...rows.values()] } as Value;
      [this.seq, this.current, this.refusal] = [news.seq, this.link.live, null];
    } catch (error) {
      [this.current, this.refusal] = [false, error instanceof Refusal ? error.message : null];
    }
    this.listeners.emit();
  }
}
