/** Renders a sentence from the kernel, in which the names of variables are between backticks. */
export function WithNames({ text }: { text: string }) {
  const parts = text.split(/`([^`\n]+)`/);
  return <bdi>{parts.map((part, index) => (index % 2 ? <code key={index}>{part}</code> : part))}</bdi>;
}
