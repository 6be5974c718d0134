import { useLayoutEffect } from 'preact/hooks';

import { useElementId } from './ids';
import { useFocusRescue } from './keyboard';

interface Props {
  label: string;
  text: string;
  readOnly: boolean;
  onEdit: (text: string) => void;
}

/** A labelled text area, which takes the focus when it appears. */
export function Editor({ label, text, readOnly, onEdit }: Props) {
  const id = useElementId();
  const area = useFocusRescue<HTMLTextAreaElement>();
  useLayoutEffect(() => {
    // It can appear late, from a busy kernel, when the user is typing somewhere else.
    const row = area.current?.closest('.da-row');
    if (row?.matches(':focus-within')) area.current?.focus();
  }, [area]);

  return (
    <div class="da-editor">
      <label for={id}>{label}</label>
      <textarea
        ref={area}
        id={id}
        class="da-code"
        rows={Math.min(Math.max(text.split('\n').length, 3), 20)}
        spellcheck={false}
        autocapitalize="off"
        value={text}
        readOnly={readOnly}
        onInput={(event) => onEdit(event.currentTarget.value)}
      />
    </div>
  );
}
