/** Sends a request on a kernel's control channel, which is served even while a cell is running. */

import { PageConfig } from '@jupyterlab/coreutils';
import { type Kernel, KernelMessage } from '@jupyterlab/services';

export type Params = Record<string, unknown>;

/** The kernel replied with an error. */
export class Refusal extends Error {}

export function serverRoot(): string {
  return PageConfig.getOption('serverRoot');
}

export function request<Answer>(
  kernel: Kernel.IKernelConnection,
  method: string,
  params: Params,
  patienceMs?: number,
): Promise<Answer> {
  return new Promise((resolve, reject) => {
    const message = KernelMessage.createMessage({
      channel: 'control',
      msgType: 'durable_agent_request',
      session: kernel.clientId,
      username: kernel.username,
      content: { method, params },
    } as never) as unknown as KernelMessage.IControlMessage;
    const future = kernel.sendControlMessage(message, true);
    future.onReply = ({ content }) => {
      const reply = content as { result: Answer; error?: string };
      if (reply.error === undefined) resolve(reply.result);
      else reject(new Refusal(reply.error));
      // The kernel publishes no status for these requests, so the future would never finish.
      future.dispose();
    };
    future.done.catch(() => reject(new Error('The kernel went away before it answered.')));
    if (patienceMs !== undefined) setTimeout(() => future.dispose(), patienceMs);
  });
}
