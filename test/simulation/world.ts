import { mix, Random } from './random.js';

interface Event {
  atMs: number;
  action: (() => void) | undefined;
}

const MOST_EVENTS = 300_000;

/** Virtual time, the one source of chance, and what went wrong. */
export class World {
  readonly random: Random;
  readonly failures: string[] = [];
  /** How often each fault and outcome came up. */
  readonly counts: Record<string, number> = {};
  nowMs = 0;
  /** When faults stopped, or will. */
  calmAtMs = 0;
  /** While it is set the application makes no calls. */
  idle = false;
  /** Sums up the time of every event and every note, to compare two runs. */
  digest = 0;
  readonly trace: ((line: string) => void) | undefined;
  /** The next event is last. There are only dozens, so a sorted list beats a heap. */
  readonly #events: Event[] = [];

  constructor(seed: number, trace?: (line: string) => void) {
    this.random = new Random(seed);
    this.trace = trace && ((line) => trace(`${this.nowMs.toFixed(3).padStart(10)} ${line}`));
  }

  get calm(): boolean {
    return this.nowMs >= this.calmAtMs;
  }

  /** The time, never the same twice, so that a history can tell what came first. */
  stamp(): number {
    this.nowMs += 1e-6;
    return this.nowMs;
  }

  /** Returns a function that cancels it. */
  after(ms: number, action: () => void): () => void {
    const events = this.#events;
    const event: Event = { atMs: this.nowMs + Math.max(0, ms), action };
    let at = events.length;
    for (; at > 0 && events[at - 1].atMs <= event.atMs; at--) events[at] = events[at - 1];
    events[at] = event;
    return () => {
      event.action = undefined;
    };
  }

  sleep(ms: number): Promise<void> {
    return new Promise((resolve) => this.after(ms, resolve));
  }

  count(what: string, more = 1): void {
    this.counts[what] = (this.counts[what] ?? 0) + more;
  }

  /** Counts a fault or an operator's deed, and traces it. */
  note(what: string, detail: string): void {
    this.count(what);
    this.trace?.(`** ${what}: ${detail}`);
  }

  absorb(text: string): void {
    for (let at = 0; at < text.length; at++) this.digest = (Math.imul(this.digest, 31) + text.charCodeAt(at)) | 0;
  }

  fail(check: string, message: string): void {
    this.failures.push(`${check}: ${message}`);
    this.trace?.(`!! ${check}: ${message}`);
  }

  /** Runs events in order until `script` ends or something fails. */
  run(script: () => Promise<void>): Promise<void> {
    let ended = false;
    let steps = 0;
    void script()
      .catch((error) => this.fail('script', error.stack))
      .then(() => {
        ended = true;
      });
    const step = () => {
      if (ended || this.failures.length > 0) return;
      let event = this.#events.pop();
      while (event && !event.action) event = this.#events.pop();
      if (!event || ++steps > MOST_EVENTS) return this.fail('wait', event ? 'the run never ends' : 'all is stuck');
      this.nowMs = Math.max(this.nowMs, event.atMs);
      this.digest = mix(this.digest ^ (this.nowMs * 1000));
      try {
        event.action?.();
      } catch (error) {
        this.fail('unhandled', error.stack);
      }
    };
    // Node runs all microtasks, and reports unhandled rejections, between one immediate and the next.
    return new Promise((resolve) => {
      const batch = () => {
        if (ended || this.failures.length > 0) return resolve();
        for (let n = 0; n < 64; n++) setImmediate(step);
        setImmediate(batch);
      };
      batch();
    });
  }
}
