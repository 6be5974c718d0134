/** Hosts the view in an anywidget: pictures come as traits, and commands go as messages. */

import { currentPicture, type Trait } from './frames';
import type { Host } from './host';
import type { Command, WidgetReply, WidgetRequest } from './models';
import { mount } from './view';

interface Traits {
  _frames: Trait | null;
  _changes: Trait | null;
  /** The CSS class of this timeline's static copy. Empty if there is none. */
  _fallback: string;
}

interface Events {
  'change:_frames': () => void;
  'change:_changes': () => void;
  'change:_fallback': () => void;
  'msg:custom': (reply: WidgetReply) => void;
}

/** The part of anywidget's model that is used here. */
interface Model {
  get<Name extends keyof Traits>(name: Name): Traits[Name];
  on<Name extends keyof Events>(event: Name, listener: Events[Name]): void;
  off<Name extends keyof Events>(event: Name, listener: Events[Name]): void;
  send(message: WidgetRequest): void;
}

function pictures(model: Model): Pick<Host, 'picture' | 'subscribe'> {
  let picture = currentPicture({}, {});
  return {
    picture() {
      picture = currentPicture(model.get('_frames') ?? {}, model.get('_changes') ?? {}, picture);
      return picture;
    },
    subscribe(listener) {
      model.on('change:_frames', listener);
      model.on('change:_changes', listener);
      return () => {
        model.off('change:_frames', listener);
        model.off('change:_changes', listener);
      };
    },
  };
}

function send(model: Model, command: Command): Promise<void> {
  // Replies go to every view and browser tab. `randomUUID` is missing on plain HTTP.
  const id = crypto.getRandomValues(new Uint32Array(4)).join('-');
  return new Promise((resolve, reject) => {
    const onReply = (reply: WidgetReply) => {
      if (reply.id !== id) return;
      model.off('msg:custom', onReply);
      if (reply.error === null) resolve();
      else reject(new Error(reply.error));
    };
    model.on('msg:custom', onReply);
    try {
      model.send({ id, command });
    } catch {
      // After a restart, JupyterLab throws "Cannot send", and other front ends fail silently.
      // Either way no reply comes, and the view then tells the user what to do.
    }
  });
}

/**
 * The CSS that hides the static copy. It is inside the widget, so it is removed with the widget.
 */
function rulesToHide(fallback: string): string {
  if (!/^da-static-[0-9a-f]+$/.test(fallback)) return '';
  // Inside an Output widget, one outer output holds both the copy and the live view.
  const output = `.jp-OutputArea-child:has(.${fallback}):not(:has(.da-widget))`;
  return `:is(.${fallback}, ${output}) { display: none !important; }`;
}

function render({ model, el }: { model: Model; el: HTMLElement }): () => void {
  const style = document.createElement('style');
  const container = document.createElement('div');
  container.className = 'da-widget';
  el.append(style, container);

  const unmount = mount(container, { ...pictures(model), send: (command) => send(model, command) });
  const hideFallback = () => {
    style.textContent = rulesToHide(model.get('_fallback'));
  };
  hideFallback();
  model.on('change:_fallback', hideFallback);

  return () => {
    model.off('change:_fallback', hideFallback);
    unmount();
    style.remove();
    container.remove();
  };
}

export default { render };
