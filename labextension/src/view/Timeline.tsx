import type { Picture } from '../protocol';
import { useConnected } from './commands';
import { notebookKeys } from './keyboard';
import { Legend } from './Legend';
import { SessionPanel } from './SessionPanel';

export function Timeline({ picture }: { picture: Picture }) {
  const connected = useConnected();
  // The last two classes stop MathJax 3 and 2 from reading "$5 or $6" as a formula.
  return (
    <div class="da-timeline mathjax_ignore tex2jax_ignore" {...notebookKeys}>
      {!connected && <p class="da-notice">No kernel is connected, so the controls are disabled.</p>}
      {picture.panels.map((panel) => (
        <SessionPanel
          key={panel.id}
          panel={panel}
          rows={picture.rows.filter((row) => row.panel === panel.id)}
        />
      ))}
      {picture.rows.length > 0 && <Legend />}
    </div>
  );
}
