/** Renders a model's Markdown. It is untrusted, because a prompt injection can control it. */

import DOMPurify from 'dompurify';
import { Marked } from 'marked';

const marked = new Marked({
  // With no rule for raw HTML, it is text like any other.
  tokenizer: { html: () => undefined, tag: () => undefined },
  renderer: {
    // Loading an image would send its address, and any secret in it, without a click.
    image(image) {
      const text = image.text || image.href;
      return this.link({ ...image, type: 'link', tokens: [{ type: 'text', raw: text, text }] });
    },
    checkbox: ({ checked }) => (checked ? '☑ ' : '☐ '),
  },
});

const TAGS =
  'a blockquote br code del em h1 h2 h3 h4 h5 h6 hr li ol p pre strong table tbody td th thead tr ul';

export function renderMarkdown(text: string): Node {
  let html: string;
  try {
    html = marked.parse(text, { async: false });
  } catch {
    // Very deep nesting overflows the parser's stack. The answer must still be readable.
    return document.createTextNode(text);
  }
  const fragment = DOMPurify.sanitize(html, {
    ALLOWED_TAGS: TAGS.split(' '),
    ALLOWED_ATTR: ['href', 'title', 'align', 'start'],
    ADD_URI_SAFE_ATTR: ['align', 'start'],
    ALLOWED_URI_REGEXP: /^(?:https?:\/\/|mailto:)/i,
    ALLOW_ARIA_ATTR: false,
    ALLOW_DATA_ATTR: false,
    RETURN_DOM_FRAGMENT: true,
  });
  if (!fragment) return document.createTextNode(text);
  for (const link of fragment.querySelectorAll('a')) {
    if (link.getAttribute('href')) {
      link.target = '_blank';
      link.rel = 'noopener noreferrer';
    } else {
      link.replaceWith(...link.childNodes);
    }
  }
  return fragment;
}
