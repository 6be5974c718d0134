/**
 * A notebook's connection to its current kernel. It survives restarts, crashes and page reloads.
 */

import type { ISessionContext } from '@jupyterlab/apputils';
import type { Kernel, KernelMessage } from '@jupyterlab/services';

import { type Announcement, MIME } from '../models';
import { Listeners } from './listeners';
import { type Params, Refusal, request, serverRoot } from './request';

/** Null means that anything may have changed, because the link has connected or disconnected. */
export type Change = Announcement | null;

const GONE = ['restarting', 'autorestarting', 'terminating', 'dead'];
const STARTING_MS = 6000;
const HELLO_MS = 10_000;
const AGAIN_MS = HELLO_MS + 1000;

/**
 * The code that attaches a kernel. It runs no notebook code and defines no variable. Until a cell
 * is run, the notebook's folder is off the import path, so that a duckdb.py in it is not run.
 */
function greeting(place: Params): string {
  const code = `
from IPython import get_ipython
from json import loads
import os, sys
shell = get_ipython()
here = [(n, p) for n, p in enumerate(sys.path) if os.path.realpath(p) == os.path.realpath("")]
def put_back(*_):
    shell.events.unregister("pre_run_cell", put_back)
    for place, path in here:
        sys.path.insert(place, path)
if here and shell.execution_count <= 1:
    sys.path[:] = [path for path in sys.path if path not in dict(here).values()]
    shell.events.register("pre_run_cell", put_back)
shell.meta["durable_agent"] = loads(${JSON.stringify(JSON.stringify(place))})
try:
    from durable_agent._ui.notebook.extension import attach
except ImportError:
    pass
else:
    attach(shell)
`;
  return `exec(${JSON.stringify(code)}, {})`;
}

export class Link {
  readonly changes = new Listeners<Change>();
  /** `absent`: the kernel does not have the package. */
  state: 'unknown' | 'asking' | 'absent' | 'live' = 'unknown';
  /** Whether the previous kernel crashed, rather than being restarted. */
  afterDeath = false;
  private process: string | null = null;
  private generation = 0;
  private shown: string | null = null;

  /**
   * `isOurs` says whether the notebook uses durable-agent. If not, nothing is sent to its kernel.
   */
  constructor(
    private readonly context: ISessionContext,
    private readonly path: () => string,
    private readonly isOurs: () => boolean,
    private readonly cells: () => [id: string, source: string][],
  ) {
    context.kernelChanged.connect(() => {
      this.reset();
      this.connect();
    });
    context.statusChanged.connect((_, status) => {
      if (status === 'autorestarting') this.afterDeath = true;
      if (GONE.includes(status)) this.reset();
      else this.connect();
    });
    context.connectionStatusChanged.connect((_, status) => {
      if (status === 'connected') this.connect();
      else this.reset();
    });
    context.iopubMessage.connect((_, message) => this.hear(message));
  }

  get live(): boolean {
    return this.state === 'live';
  }

  private get kernel(): Kernel.IKernelConnection | null {
    const kernel = this.context.session?.kernel;
    return kernel?.connectionStatus === 'connected' && !GONE.includes(kernel.status) ? kernel : null;
  }

  private get place(): Params {
    return { root: serverRoot(), path: this.path(), cells: this.cells() };
  }

  call<Answer>(method: string, params: Params = {}): Promise<Answer> {
    const { kernel } = this;
    if (!kernel || !this.live) return Promise.reject(new Error('No kernel is connected.'));
    // If another client restarts the kernel, pending requests get neither a reply nor an error.
    return new Promise<Answer>((resolve, reject) => {
      const stop = this.changes.add(() => {
        if (!this.live) reject(new Error('The kernel went away before it answered.'));
      });
      request<Answer>(kernel, method, params).then(resolve, reject).finally(stop);
    });
  }

  /**
   * Sends the cells' order. `insist` sends it even if unchanged, as another tab may have sent one.
   */
  showPage(insist = false): void {
    const cells = this.cells();
    const text = JSON.stringify(cells);
    if (!this.live || (text === this.shown && !insist)) return;
    this.shown = text;
    this.call('page', { cells }).catch(() => (this.shown = null));
  }

  /** With `again`, even a kernel that lacked the package is asked: a cell may have installed it. */
  connect(again = false): void {
    const { kernel, generation } = this;
    const due = this.state === 'unknown' || (again && this.state === 'absent');
    if (!kernel || !due || !this.isOurs()) return;
    this.state = 'asking';
    this.askAgainIfUnanswered(generation);
    const future = kernel.requestExecute({
      code: greeting(this.place),
      silent: true,
      store_history: false,
      stop_on_error: false,
      user_expressions: { attached: 'get_ipython().meta["durable_agent"]["attached"]' },
    });
    // The greeting queues behind a running cell, but an attached kernel answers `hello` at once.
    // An unattached kernel logs an error for it, so wait longer if the kernel is only starting.
    const busy = [kernel.status, this.context.session?.model.kernel?.execution_state];
    const queued = setTimeout(() => void this.hello(), busy.includes('busy') ? 500 : STARTING_MS);
    future.onIOPub = () => clearTimeout(queued);
    future.done.then(
      ({ content }) => {
        if (generation !== this.generation || this.live) return;
        const answers = (content.status === 'ok' ? content.user_expressions : {}) as {
          attached?: { status: string };
        };
        if (answers.attached?.status === 'ok') void this.helloOrReconnect(generation);
        else this.enter(content.status.startsWith('abort') ? 'unknown' : 'absent');
      },
      () => clearTimeout(queued),
    );
  }

  /**
   * An attached kernel always answers, unless this connection's control channel is broken.
   *
   * A restart can break it if the notebook has two connections. The server's old socket lingers
   * with our unsent requests, reaches the new kernel last, and takes over the identity that it
   * shares with the new socket. Replies are then lost until the server makes another socket.
   */
  private async helloOrReconnect(generation: number): Promise<void> {
    await this.hello();
    const isUnanswered = generation === this.generation && !this.live;
    if (!isUnanswered || this.kernel?.status === 'busy') return;
    await this.kernel?.reconnect().catch(() => null);
  }

  /**
   * A restart can lose a greeting or its reply, and an idle kernel sends nothing to cause a retry.
   */
  private askAgainIfUnanswered(generation: number): void {
    setTimeout(() => {
      if (generation !== this.generation || this.state !== 'asking') return;
      if (this.kernel?.status === 'busy') {
        this.askAgainIfUnanswered(generation);
      } else {
        this.state = 'unknown';
        this.connect();
      }
    }, AGAIN_MS);
  }

  /**
   * Tells the kernel where its notebook is. Any message that this causes also reveals a restart.
   */
  async hello(): Promise<void> {
    const { kernel, generation } = this;
    if (!kernel) return;
    try {
      await request(kernel, 'hello', this.place, HELLO_MS);
    } catch (error) {
      // A refusal, for example to move the journal, still shows that the kernel is attached.
      if (!(error instanceof Refusal)) return;
    }
    if (generation === this.generation && !this.live) this.enter('live');
  }

  private enter(state: Link['state']): void {
    this.state = state;
    this.changes.emit(null);
  }

  private reset(): void {
    this.generation += 1;
    this.process = this.shown = null;
    if (this.state !== 'unknown') this.enter('unknown');
  }

  private hear({ header, content, parent_header: parent }: KernelMessage.IMessage): void {
    const type: string = header.msg_type;
    // Status signals miss a restart by another client, but each kernel process has a new session
    // id.
    // Status messages from the server itself have no parent, and are ignored.
    if (type === 'status' && 'msg_id' in parent) {
      if (this.process !== null && this.process !== header.session) this.reset();
      this.process = header.session;
      this.connect();
    }
    const { data } = content as { data?: object };
    if (type === 'durable_agent_change' && this.live) {
      this.changes.emit(content as Change);
    } else if (type === 'display_data' && data && MIME in data && !this.live) {
      void this.hello();
    }
  }
}
