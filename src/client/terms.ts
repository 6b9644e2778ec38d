import type { Host } from '../runtime/host.js';

/** Longer than one server can lag another. */
const LAG_MS = 3000;

/** The time for which what a server granted under one text may be used. */
export interface Term {
  readonly text: string;
  isOver: boolean;
}

/** The terms that servers report for one key, or for the store, when a lagging server may still report an earlier one. */
export class Terms {
  /** The latest that was heard. */
  current: Term = { text: '', isOver: true };
  readonly #host: Host;
  readonly #onEnd: () => void;
  /** The current one, and any that a lagging server has granted something under since the current was last heard. */
  readonly #running = new Map<string, Term>();
  /** When each text was last reported, if that was lately. */
  readonly #heardAt = new Map<string, number>();

  /** `onEnd` must drop what is held under terms that are over. */
  constructor(host: Host, onEnd: () => void) {
    this.#host = host;
    this.#onEnd = onEnd;
  }

  /**
   * Ends every other term, unless the text is stale, and then it returns false. An earlier text is stale while the
   * latest is reported too. After a pause it is news, as a store can be fenced twice.
   */
  hear(text: string): boolean {
    const nowMs = this.#host.monotonicMs();
    for (const [old, atMs] of this.#heardAt) if (nowMs - atMs > LAG_MS) this.#heardAt.delete(old);
    const latest = this.current.text;
    const isStale = text !== latest && this.#heardAt.has(text) && this.#heardAt.has(latest);
    this.#heardAt.set(text, nowMs);
    if (isStale) return false;

    this.current = this.#termOf(text);
    this.#endAllBut(this.current);
    return true;
  }

  /** The term of a grant that came with `text`, in answer to a request that was sent during `sentIn`. */
  ofGrant(text: unknown, sentIn: Term): Term {
    // A server before 0.2.0 names none. And a change that was heard while the request was under way may be the later.
    if (typeof text !== 'string' || (sentIn.isOver && text !== this.current.text)) return sentIn;

    this.hear(text);
    return this.#termOf(text);
  }

  /** Ends them all. The latest begins anew, for what is granted from now on. */
  endAll(): void {
    this.current = { text: this.current.text, isOver: false };
    this.#endAllBut(this.current);
  }

  #termOf(text: string): Term {
    const term = this.#running.get(text) ?? { text, isOver: false };
    this.#running.set(text, term);
    return term;
  }

  #endAllBut(kept: Term): void {
    const ended = [...this.#running.values()].filter((term) => term !== kept);
    for (const term of ended) term.isOver = true;
    this.#running.clear();
    this.#running.set(kept.text, kept);
    if (ended.length > 0) this.#onEnd();
  }
}
