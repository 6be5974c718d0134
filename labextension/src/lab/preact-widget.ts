import { Widget } from '@lumino/widgets';
import { type ComponentChild, render } from 'preact';

export class PreactWidget extends Widget {
  constructor(
    className: string,
    private readonly content: () => ComponentChild,
  ) {
    super();
    this.addClass(className);
    this.draw();
  }

  draw(): void {
    if (!this.isDisposed) render(this.content(), this.node);
  }

  protected onCloseRequest(): void {
    this.dispose();
  }

  protected onActivateRequest(): void {
    this.node.tabIndex = -1;
    if (!this.node.matches(':focus-within')) this.node.focus();
  }

  dispose(): void {
    render(null, this.node);
    super.dispose();
  }
}
