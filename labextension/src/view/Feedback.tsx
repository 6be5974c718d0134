import type { Sender } from './commands';

const OVERDUE =
  'No answer from the kernel yet. It may be busy with a cell. ' +
  'If it was restarted, run this cell again.';

/** A command's progress or error, shown beside its control. */
export function Feedback({ sender, accepted }: { sender: Sender; accepted?: string }) {
  const { progress } = sender;
  if (progress.phase === 'idle') return null;
  if (progress.phase === 'refused') {
    return (
      <p key="refused" class="da-notice da-notice-error" role="alert">
        <bdi>{progress.message}</bdi>
      </p>
    );
  }
  // Render it empty from the start, because screen readers announce only changes to a live region.
  return (
    <div role="status">
      {progress.phase === 'overdue' && <p class="da-notice da-notice-warning">{OVERDUE}</p>}
      {progress.phase === 'accepted' && accepted && <p class="da-quiet">{accepted}</p>}
    </div>
  );
}
