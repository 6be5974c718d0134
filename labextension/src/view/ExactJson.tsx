/** JSON that a person is asked to approve, with its invisible characters escaped. */

/** Controls, direction marks, fillers, and every blank but the space and the line feed. */
const INVISIBLE = /((?![ \n])[\p{C}\p{Z}\p{Default_Ignorable_Code_Point}\u2800])/gu;
const STRING = /("[^"\\]*(?:\\.[^"\\]*)*")/s;

/** The same JSON value: such characters occur only in strings, where an escape means the same. */
export function escapeInvisible(json: string): string {
  return json.replace(INVISIBLE, (character) =>
    character
      .split('')
      .map((unit) => `\\u${unit.charCodeAt(0).toString(16).padStart(4, '0')}`)
      .join(''),
  );
}

export function ExactJson({ json }: { json: string }) {
  // Splitting on a group puts the matches at the odd places. Each string is isolated, or a
  // right-to-left key would change places with its value.
  return (
    <pre class="da-code" dir="ltr">
      {json.split(STRING).map((part, index) => (index % 2 ? <ExactString text={part} /> : part))}
    </pre>
  );
}

function ExactString({ text }: { text: string }) {
  return (
    <bdi dir="ltr">
      <Exact text={text} />
    </bdi>
  );
}

/** Text with its invisible characters spelled out. In code, `tabs` are only indentation. */
export function Exact({ text, tabs }: { text: string; tabs?: boolean }) {
  return (
    <>
      {text.split(INVISIBLE).map((part, index) =>
        index % 2 && !(tabs && part === '\t') ? (
          <mark class="da-invisible" title="An invisible character">
            {escapeInvisible(part)}
          </mark>
        ) : (
          part
        ),
      )}
    </>
  );
}
