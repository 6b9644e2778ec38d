/** Longer than one server can lag another. */
const LAG_MS = 3000;
const MOST_REMEMBERED = 8;

/** The latest of the texts that servers report for one thing, when a lagging server may still report an earlier one. */
export class Latest {
  #text: string | undefined;
  #confirmedAt = 0;
  #earlier: string[] = [];

  /** An earlier text is stale, unless no server has reported the latest for a while: a restore does go back. */
  hear(text: string, now: number): 'same' | 'changed' | 'stale' {
    const latest = this.#text ?? text;
    if (text !== latest && this.#earlier.includes(text) && now - this.#confirmedAt < LAG_MS) return 'stale';
    this.#text = text;
    this.#confirmedAt = now;
    if (text === latest) return 'same';
    this.#earlier = [...this.#earlier, latest].slice(-MOST_REMEMBERED);
    return 'changed';
  }
}
