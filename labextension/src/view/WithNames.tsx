/** A sentence of the kernel's, which puts the names of variables between backticks. */
export function WithNames({ text }: { text: string }) {
  const parts = text.split(/`([^`\n]+)`/);
  return <bdi>{parts.map((part, index) => (index % 2 ? <code key={index}>{part}</code> : part))}</bdi>;
}
