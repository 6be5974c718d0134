/** The timeline. It knows nothing of what hosts it beyond `Host`. */

import { render } from 'preact';

import type { Host, InsertCell } from '../host';
import { InsertContext } from './Code';
import { SendContext } from './commands';
import { Timeline } from './Timeline';

/**
 * Draws the host's picture in `element` and keeps it current. Returns a function that removes it.
 */
export function mount(element: HTMLElement, host: Host, insertCell?: InsertCell): () => void {
  const draw = () => {
    render(
      <SendContext.Provider value={host.send}>
        <InsertContext.Provider value={insertCell}>
          <Timeline picture={host.picture()} offline={host.offline} />
        </InsertContext.Provider>
      </SendContext.Provider>,
      element,
    );
  };
  draw();
  const unsubscribe = host.subscribe(draw);
  return () => {
    unsubscribe();
    render(null, element);
  };
}
