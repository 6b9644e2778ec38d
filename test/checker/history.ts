import { isErrorCode } from '../../src/core/errors.js';
import { type Entry, type Run, Runs } from './runs.js';

export type { Run };

export interface KeyRules {
  /** 'process': each process's numeric IDs rise. 'strict': they rise across all processes. */
  order?: 'process' | 'strict';
  start?: bigint;
  max?: bigint;
}

/**
 * One call, or a spell of calls that one caller made one after another. Times are on one clock for all processes,
 * such as `process.hrtime` on one machine. Calls may be recorded in any order.
 */
export interface Call {
  /** A restarted process needs a new name. */
  process: string;
  key: string;
  /** The counter that numeric IDs came from, where a key has several. */
  scope?: string;
  calledAtMs: number;
  /** For a call that never ended: when the watch on it did. */
  returnedAtMs: number;
  /** For a spell: its longest call. */
  waitedMs?: number;
  /** In the order given. A string is a text ID, which is only checked for repeats. */
  ids?: Iterable<bigint | Run | string>;
  /** The code of the MintError, or the text of anything else that was thrown. */
  error?: string;
}

export interface Violation {
  check: 'repeat' | 'rising' | 'strict' | 'bounds' | 'wait' | 'error' | 'progress';
  message: string;
}

export interface Report {
  violations: Violation[];
  ids: number;
  repeats: number;
  errors: Record<string, number>;
  /** Pauses are taken off only those waits that were past the limit. */
  longestWaitMs: number;
}

/** Each of these processes must get an ID of each of these keys from a call that began at `sinceMs` or later. */
export interface Progress {
  sinceMs: number;
  processes: Iterable<string>;
  keys: Iterable<string>;
}

const MOST_VIOLATIONS = 100;

/** Checks what processes were given against the guarantees. It keeps each run and each text ID, and no call. */
export class History {
  readonly #rules: Map<string, KeyRules>;
  readonly #limitMs: number;
  readonly #processes = new Map<string, { index: number; servedAtMs: Map<string, number>; pauses: number[][] }>();
  readonly #runs = new Map<string, Map<string, Runs>>();
  /** By key and last character, since one Map holds only 2^24 entries. */
  readonly #texts = new Map<string, Map<string, string>>();
  readonly #slow: (Omit<Call, 'ids'> & { waitedMs: number })[] = [];
  readonly #report: Report = { violations: [], ids: 0, repeats: 0, errors: {}, longestWaitMs: 0 };

  /** `slackMs` is how late a timer may fire. */
  constructor(options: { keys: Record<string, KeyRules>; timeoutMs: number; slackMs?: number }) {
    this.#rules = new Map(Object.entries(options.keys));
    this.#limitMs = options.timeoutMs + (options.slackMs ?? 0);
  }

  record(call: Call): void {
    const { process, key, calledAtMs, returnedAtMs, ids, error, waitedMs = returnedAtMs - calledAtMs } = call;
    const report = this.#report;
    if (!this.#rules.has(key)) throw new Error(`The history has no rules for key ${key}.`);
    // Pauses may be reported later than the calls that they held up.
    if (waitedMs > this.#limitMs) this.#slow.push({ process, key, calledAtMs, returnedAtMs, waitedMs });
    else report.longestWaitMs = Math.max(report.longestWaitMs, waitedMs);
    if (error !== undefined) {
      report.errors[error] = (report.errors[error] ?? 0) + 1;
      if (!isErrorCode(error)) this.#fail('error', `${process} got no MintError from ${key}: ${error}`);
    }
    const before = report.ids;
    if (ids) this.#add(call, ids);
    const { servedAtMs } = this.#process(process);
    if (report.ids > before) servedAtMs.set(key, Math.max(calledAtMs, servedAtMs.get(key) ?? calledAtMs));
  }

  /** Time in which a process could not run does not count toward its waits. */
  paused(process: string, fromMs: number, toMs: number): void {
    this.#process(process).pauses.push([fromMs, toMs]);
  }

  /** Call it once, when all is recorded. */
  finish(...progress: Progress[]): Report {
    for (const [key, scopes] of this.#runs) for (const [scope, runs] of scopes) this.#checkRuns(key, scope, runs);
    for (const { process, key, calledAtMs, returnedAtMs, waitedMs } of this.#slow) {
      let awakeMs = waitedMs;
      for (const [from, to] of this.#process(process).pauses)
        awakeMs -= Math.max(0, Math.min(to, returnedAtMs) - Math.max(from, calledAtMs));
      this.#report.longestWaitMs = Math.max(this.#report.longestWaitMs, awakeMs);
      if (awakeMs > this.#limitMs)
        this.#fail('wait', `${process} waited ${awakeMs} ms for ${key} from ${calledAtMs}, past ${this.#limitMs}`);
    }
    for (const expected of progress) if (expected) this.#checkProgress(expected);
    return this.#report;
  }

  #add({ process, key, scope = '', calledAtMs, returnedAtMs }: Call, ids: NonNullable<Call['ids']>): void {
    const { order, start = 0n, max = 2n ** 64n - 1n } = this.#rules.get(key) as KeyRules;
    const { index } = this.#process(process);
    let open: [bigint, bigint] | undefined;
    const keep = () => {
      if (!open) return;
      const scopes = entry(this.#runs, key, () => new Map());
      entry(scopes, scope, () => new Runs()).add(open[0], open[1], index, calledAtMs, returnedAtMs);
    };
    for (const id of ids) {
      if (typeof id === 'string') {
        this.#addText(process, key, id);
        continue;
      }
      const [first, last] = typeof id === 'bigint' ? [id, id] : id;
      if (first < start || last > max || last < first) {
        this.#fail('bounds', `${process} got ${first}..${last} of ${key}, whose values are ${start}..${max}`);
        continue;
      }
      this.#report.ids += Number(last - first) + 1;
      if (order && open && first <= open[1]) this.#fail('rising', `${process} got ${first} after ${open[1]} of ${key}`);
      if (open && first === open[1] + 1n) open[1] = last;
      else {
        keep();
        open = [first, last];
      }
    }
    keep();
  }

  #addText(process: string, key: string, id: string): void {
    const seen = entry(this.#texts, `${key} ${id.at(-1)}`, () => new Map());
    const other = seen.get(id);
    seen.set(id, process);
    this.#report.ids++;
    if (other === undefined) return;
    this.#report.repeats++;
    this.#fail('repeat', `${id} of ${key} went to ${other} and to ${process}`);
  }

  #checkRuns(key: string, scope: string, runs: Runs): void {
    const names = [...this.#processes.keys()];
    const counter = scope ? `${key} (${scope})` : key;
    const tell = ({ first, last, process, calledAtMs, returnedAtMs }: Entry) =>
      `${names[process]} got ${first}..${last} at ${calledAtMs}..${returnedAtMs}`;
    const repeats = runs.repeats();
    if (repeats) {
      this.#report.repeats += repeats.count;
      this.#fail('repeat', `${repeats.id} of ${counter} came twice: ${repeats.entries.map(tell).join(', and ')}`);
    }
    const { order } = this.#rules.get(key) as KeyRules;
    const fall = order && runs.fall(order === 'strict');
    if (fall)
      this.#fail(order === 'strict' ? 'strict' : 'rising', `${counter} fell: ${fall.map(tell).join(', then ')}`);
  }

  #checkProgress({ sinceMs, processes, keys }: Progress): void {
    const wanted = [...keys];
    for (const process of processes)
      for (const key of wanted)
        if ((this.#process(process).servedAtMs.get(key) ?? Number.NEGATIVE_INFINITY) < sinceMs)
          this.#fail('progress', `${process} got no ID of ${key} after ${sinceMs}`);
  }

  #process(name: string) {
    return entry(this.#processes, name, () => ({ index: this.#processes.size, servedAtMs: new Map(), pauses: [] }));
  }

  #fail(check: Violation['check'], message: string): void {
    if (this.#report.violations.length < MOST_VIOLATIONS) this.#report.violations.push({ check, message });
  }
}

function entry<K, V>(map: Map<K, V>, key: K, make: () => V): V {
  if (!map.has(key)) map.set(key, make());
  return map.get(key) as V;
}
