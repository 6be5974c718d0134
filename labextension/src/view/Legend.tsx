import { Marks } from './Marks';

export function Legend() {
  return (
    <ul class="da-legend" aria-label="Legend">
      <li>Left mark: intent. Right mark: outcome.</li>
      <li>
        <Marks intent standing="done" /> finished
      </li>
      <li>
        <Marks intent standing="running" /> running
      </li>
      <li>
        <Marks intent={false} standing="planned" /> never started
      </li>
      <li>
        <Marks intent standing="interrupted" /> may have run
      </li>
    </ul>
  );
}
