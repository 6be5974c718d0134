/** Sends a command to the kernel, and tracks its progress. */

import { createContext } from 'preact';
import { useContext, useRef, useState } from 'preact/hooks';

import type { Host } from '../host';
import type { Command } from '../models';

const PATIENCE_MS = 3000;

export const SendContext = createContext<Host['send']>(undefined);

type Progress =
  { phase: 'idle' | 'sent' | 'overdue' | 'accepted' } | { phase: 'refused'; message: string };

/** Sends one command at a time. Controls that exclude each other share a sender. */
export interface Sender {
  progress: Progress;
  busy: boolean;
  send(command: Command, onAccepted?: () => void): void;
}

export function useConnected(): boolean {
  return useContext(SendContext) !== undefined;
}

export function useSender(): Sender {
  const deliver = useContext(SendContext);
  const [progress, setProgress] = useState<Progress>({ phase: 'idle' });
  // State lags until the next render, and a second click can come sooner.
  const inFlight = useRef(false);

  async function send(command: Command, onAccepted?: () => void) {
    if (!deliver || inFlight.current) return;
    inFlight.current = true;
    setProgress({ phase: 'sent' });
    // There is no timeout: a busy kernel will still carry out the command when its cell ends.
    const timer = setTimeout(() => setProgress({ phase: 'overdue' }), PATIENCE_MS);
    try {
      await deliver(command);
      setProgress({ phase: 'accepted' });
      onAccepted?.();
    } catch (error) {
      const message = error instanceof Error ? error.message : String(error);
      setProgress({ phase: 'refused', message });
    } finally {
      clearTimeout(timer);
      inFlight.current = false;
    }
  }

  return {
    progress,
    busy: progress.phase === 'sent' || progress.phase === 'overdue',
    send: (command, onAccepted) => void send(command, onAccepted),
  };
}
