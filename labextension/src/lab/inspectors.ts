/** Keeps one inspector tab for each inspected session. */

import type { JupyterFrontEnd } from '@jupyterlab/application';
import { UUID } from '@lumino/coreutils';
import { h } from 'preact';

import { Inspector, type Wish } from '../inspector/Inspector';
import type { Companion } from './companion';
import { icon } from './icon';
import { PreactWidget } from './preact-widget';

export class Inspectors {
  private readonly opened = new Map<string, { widget: PreactWidget; wish: Wish }>();

  constructor(
    private readonly shell: JupyterFrontEnd.IShell,
    private readonly area: 'main' | 'right',
  ) {}

  open(companion: Companion, session: string, wish: Wish = {}): void {
    const key = `${companion.panel.id} ${session}`;
    if (this.area === 'right') {
      for (const [other, { widget }] of this.opened) if (other !== key) widget.dispose();
    }
    const entry = this.opened.get(key) ?? this.create(companion, session, key);
    entry.wish = wish;
    entry.widget.draw();
    this.shell.activateById(entry.widget.id);
  }

  private create(companion: Companion, session: string, key: string) {
    const { link, overview, panel } = companion;
    const widget: PreactWidget = new PreactWidget('da-inspector-holder', () => {
      const wish = this.opened.get(key)?.wish;
      return wish && h(Inspector, { link, overview, session, wish });
    });
    widget.id = `durable-agent-inspector-${UUID.uuid4()}`;
    widget.title.icon = icon;
    widget.title.closable = true;
    const name = () => {
      const found = overview.value?.rows.find((row) => row.key === session);
      widget.title.label = widget.title.caption = found?.name ?? widget.title.label;
    };
    name();
    const stop = overview.subscribe(name);
    widget.disposed.connect(() => {
      stop();
      this.opened.delete(key);
    });
    panel.disposed.connect(() => widget.dispose());
    const entry = { widget, wish: {} };
    this.opened.set(key, entry);
    this.shell.add(widget, this.area);
    return entry;
  }
}
