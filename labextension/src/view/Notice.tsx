import { WithNames } from './WithNames';

export function Notice({ level, text }: { level: 'info' | 'warning' | 'error'; text: string }) {
  return (
    <p class={`da-notice da-notice-${level}`}>
      {level === 'warning' && <strong>Warning: </strong>}
      <WithNames text={text} />
    </p>
  );
}
