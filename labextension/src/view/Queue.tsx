import type { Queued } from '../models';
import { CommandButton } from './Button';
import { useSender } from './commands';
import { Feedback } from './Feedback';
import { useElementId } from './ids';

/** The prompts and messages that are queued in a session. */
export function Queue({ panel, queued }: { panel: string; queued: Queued[] }) {
  if (queued.length === 0) return null;
  return (
    <ul class="da-queue" aria-label="Queued">
      {queued.map((item) => (
        <Item key={item.id} panel={panel} item={item} />
      ))}
    </ul>
  );
}

function Item({ panel, item }: { panel: string; item: Queued }) {
  const sender = useSender();
  const id = useElementId();
  return (
    <li>
      <div class="da-controls">
        <span class="da-badge">queued {item.kind}</span>
        <bdi id={id}>{item.text}</bdi>
        <CommandButton
          look="quiet"
          describedBy={id}
          sender={sender}
          command={{ type: 'withdraw', panel, id: item.id }}
        >
          Withdraw
        </CommandButton>
      </div>
      <Feedback sender={sender} />
    </li>
  );
}
