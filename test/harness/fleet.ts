// Processes under load, and the verdict on all that they minted. Nothing here needs vitest.
import { closeSync, fstatSync, mkdtempSync, openSync, readSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { History } from '../checker/history.js';
import { nowMs } from './load.mjs';
import { MintingProcess } from './processes.js';

/** How late a busy machine may run a process's timer. */
const SLACK_MS = 3000;
const PROGRESS_TIMEOUT_MS = 60_000;

const isNumeric = ({ kind = 'sequence' }) => kind === 'sequence' || kind === 'snowflake';

/**
 * Processes that open a mint with `options`, and mint each of `keys`: a definition, with the `perSecond` and `params`
 * at which each process asks for it.
 */
export class Fleet {
  /** Those that are running, or frozen. */
  workers = new Set();
  ids = 0;
  #folder;
  #options;
  #plans = [];
  #history;
  #journals = new Map();
  /** From a call to the next ID of its key, across any errors. */
  #stalls = [];

  constructor(folder, keys, options) {
    this.#folder = mkdtempSync(join(folder, 'journals-'));
    this.#options = { timeoutMs: 5000, ...options, keys: {} };
    const rules = {};
    for (const [key, { perSecond, params, ...definition }] of Object.entries(keys)) {
      this.#options.keys[key] = definition;
      this.#plans.push({ key, perSecond, params, as: isNumeric(definition) ? 'bigint' : 'string' });
      rules[key] = isNumeric(definition) ? { order: definition.strict ? 'strict' : 'process' } : {};
    }
    this.#history = new History({ keys: rules, timeoutMs: this.#options.timeoutMs, slackMs: SLACK_MS });
  }

  /** Adds a process. One that cannot open its mint is ended again. */
  async start(options = {}, env = {}) {
    const worker = new MintingProcess(env);
    const name = `process ${this.#journals.size + 1}`;
    const path = join(this.#folder, name);
    const journal = { name, file: openSync(path, 'a+'), offset: 0, counts: {}, failingSince: {}, pauses: [] };
    this.#journals.set(worker, journal);
    try {
      await worker.open({ ...this.#options, ...options });
    } catch (error) {
      await worker.kill();
      throw error;
    }
    await worker.load(path, this.#plans);
    this.workers.add(worker);
    return worker;
  }

  async kill(worker) {
    this.workers.delete(worker);
    await worker.kill();
  }

  async stop(worker) {
    this.workers.delete(worker);
    await worker.stop();
  }

  /** Keeps a process frozen while `meanwhile` runs. */
  async freeze(worker, meanwhile) {
    const { name, pauses } = this.#journals.get(worker);
    const fromMs = nowMs();
    worker.freeze();
    await meanwhile().finally(() => worker.thaw());
    pauses.push([fromMs, nowMs()]);
    this.#history.paused(name, ...pauses.at(-1));
  }

  /** Resolves once every process has minted `seconds`' worth more of every key. */
  async progress(seconds = 0.5) {
    this.read();
    const goals = [...this.workers].flatMap((worker) => {
      const { name, counts } = this.#journals.get(worker);
      return this.#plans.map(({ key, perSecond }) => {
        const goal = (counts[key] ?? 0) + perSecond * seconds;
        return { worker, what: `${key} in ${name}`, isMet: () => counts[key] >= goal };
      });
    });
    for (const untilMs = nowMs() + PROGRESS_TIMEOUT_MS; ; await sleep(25)) {
      this.read();
      const unmet = goals.filter(({ isMet }) => !isMet());
      if (unmet.length === 0) return;
      const crash = unmet.find(({ worker }) => worker.crash)?.worker.crash;
      if (crash || nowMs() > untilMs) throw new Error(crash ?? `No progress: ${unmet.map(({ what }) => what)}.`);
    }
  }

  /** Whether some process's last call for `key` failed. */
  isFailing(key) {
    this.read();
    return [...this.workers].some((worker) => this.#journals.get(worker).failingSince[key] !== undefined);
  }

  /** The 'reservations' or 'losses' that all processes have counted, up to a moment ago. */
  total(what) {
    this.read();
    return [...this.#journals.values()].reduce((sum, { totals }) => sum + (totals?.[what] ?? 0), 0);
  }

  /** Takes in what the journals have gained. */
  read() {
    for (const journal of this.#journals.values()) {
      const bytes = Buffer.alloc(fstatSync(journal.file).size - journal.offset);
      readSync(journal.file, bytes, { position: journal.offset });
      const whole = bytes.subarray(0, bytes.lastIndexOf('\n') + 1);
      journal.offset += whole.length;
      for (const line of whole.toString().split('\n').slice(0, -1)) this.#record(journal, JSON.parse(line));
    }
  }

  /** Call it once faults have stopped. It waits for progress, stops every process, and gives the checker's report. */
  async finish() {
    const sinceMs = nowMs();
    await this.progress();
    const processes = [...this.workers].map((worker) => this.#journals.get(worker).name);
    await Promise.all([...this.workers].map((worker) => this.stop(worker)));
    this.read();
    const report = this.#history.finish({ sinceMs, processes, keys: this.#plans.map(({ key }) => key) });
    for (const { crash } of this.#journals.keys())
      if (crash) report.violations.push({ check: 'error', message: crash });
    const awakeMs = ({ fromMs, toMs, pauses }) =>
      pauses.reduce((ms, [from, to]) => ms - Math.max(0, Math.min(to, toMs) - Math.max(from, fromMs)), toMs - fromMs);
    const longestStallMs = this.#stalls.reduce((most, stall) => Math.max(most, awakeMs(stall)), 0);
    return { ...report, longestStallMs, reservations: this.total('reservations'), losses: this.total('losses') };
  }

  /** Ends whatever is left. */
  async close() {
    await Promise.all([...this.#journals.keys()].map((worker) => worker.kill()));
    for (const { file } of this.#journals.values()) closeSync(file);
  }

  #record(journal, { count, ids, totals, ...call }) {
    if (totals) journal.totals = totals;
    if (!ids) return;
    const { name, counts, failingSince, pauses } = journal;
    const { key, error, calledAtMs, returnedAtMs } = call;
    this.#history.record({ ...call, process: name, ids: ids.map((id) => (id.map ? id.map(BigInt) : id)) });
    this.ids += count;
    counts[key] = (counts[key] ?? 0) + count;
    const fromMs = failingSince[key] ?? calledAtMs;
    if (returnedAtMs - fromMs > 10) this.#stalls.push({ fromMs, toMs: returnedAtMs, pauses });
    failingSince[key] = error ? fromMs : undefined;
  }
}
