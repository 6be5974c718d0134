import { LabIcon } from '@jupyterlab/ui-components';

/** Three steps, each with its intent and outcome. The last has no outcome yet. */
export const icon = new LabIcon({
  name: 'durable-agent:sessions',
  svgstr: `<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 24 24">
<g class="jp-icon3" fill="#616161">
<circle cx="5" cy="4" r="2.5"/><circle cx="18" cy="4" r="3.3"/>
<circle cx="5" cy="12" r="2.5"/><circle cx="18" cy="12" r="3.3"/>
<circle cx="5" cy="20" r="2.5"/><path d="M4 3h14v2H6v6h12v2H6v7H4zM15 17h2v6h-2zM19 17h2v6h-2z"/>
</g></svg>`,
});
