import { CommandButton } from './Button';
import { useSender } from './commands';
import { Feedback } from './Feedback';
import { useElementId } from './ids';

/** The tools that are always allowed in a session. */
export function Allowed({ panel, tools }: { panel: string; tools: string[] }) {
  if (tools.length === 0) return null;
  return (
    <ul class="da-allowed" aria-label="Always allowed">
      {tools.map((tool) => (
        <Tool key={tool} panel={panel} tool={tool} />
      ))}
    </ul>
  );
}

function Tool({ panel, tool }: { panel: string; tool: string }) {
  const sender = useSender();
  const id = useElementId();
  return (
    <li>
      <div class="da-controls">
        <span class="da-quiet" id={id}>
          <bdi class="da-name">{tool}</bdi> is always allowed in this session.
        </span>
        <CommandButton
          look="quiet"
          describedBy={id}
          sender={sender}
          command={{ type: 'revoke', panel, tool }}
        >
          Revoke
        </CommandButton>
      </div>
      <Feedback sender={sender} />
    </li>
  );
}
