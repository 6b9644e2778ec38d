/** Longer than one server can lag another. */
const LAG_MS = 3000;

/** The latest of the texts that servers report for one thing, when a lagging server may still report an earlier one. */
export class Latest {
  #text: string | undefined;
  /** When each was last reported, if that was lately. */
  readonly #heardAt = new Map<string, number>();

  /** An earlier text is stale while the latest is reported too. After a pause it is news: a store can be fenced twice. */
  hear(text: string, now: number): 'same' | 'changed' | 'stale' {
    for (const [old, at] of this.#heardAt) if (now - at > LAG_MS) this.#heardAt.delete(old);
    const latest = this.#text ?? text;
    const stale = text !== latest && this.#heardAt.has(text) && this.#heardAt.has(latest);
    this.#heardAt.set(text, now);
    if (stale) return 'stale';
    this.#text = text;
    return text === latest ? 'same' : 'changed';
  }
}
