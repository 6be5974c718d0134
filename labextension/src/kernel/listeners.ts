export class Listeners<News = void> {
  private readonly all = new Set<(news: News) => void>();

  get size(): number {
    return this.all.size;
  }

  /** Returns a function that removes the listener. */
  add(listener: (news: News) => void): () => void {
    this.all.add(listener);
    return () => this.all.delete(listener);
  }

  emit(news: News): void {
    for (const listener of [...this.all]) listener(news);
  }
}
