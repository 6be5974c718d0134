import type { ComponentChildren } from 'preact';

interface Props {
  primary?: boolean;
  onPress: () => void;
  children: ComponentChildren;
}

/** A button that sends no command to a timeline. */
export function Action({ primary, onPress, children }: Props) {
  const look = primary ? 'primary' : 'plain';
  return (
    <button type="button" class={`da-button da-button-${look}`} onClick={onPress}>
      {children}
    </button>
  );
}
