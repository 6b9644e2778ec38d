import cluster, { type Worker } from 'node:cluster';
import { MintError } from '../../core/errors.js';
import { FieldError } from '../../core/fields.js';
import { deadline } from '../../runtime/async.js';
import { systemHost } from '../../runtime/host.js';
import { NO_REPORT, type Report } from '../../server/figures/report.js';
import type { Failure, FromWorker, Plan, PlanRequest, Started, ToWorker } from './plan.js';

/** Short enough that the console does not take the whole server for silent while one worker is waited for. */
const REPORT_MS = 1500;
const ANSWER_MS = 5000;

/** What a worker gets from the primary. */
export interface Primary {
  /** The one that is in force now. */
  plan(): Plan;
  gather(): Promise<Report>;
}

/** One worker's process, as the primary sees it. */
export class Child {
  readonly started: Promise<Started>;
  /** Resolves with its exit status or signal. */
  readonly ended: Promise<number | string>;
  /** When it began to serve. */
  sinceMs: number | undefined;
  lastReport = NO_REPORT;
  /** Whether it has yet to send a report that is overdue. */
  isSilent = false;
  readonly #worker: Worker = cluster.fork();
  #onReport: (() => void) | undefined;
  #hasPlan = false;
  #lastId = 0;
  readonly #onAnswer = new Map<number, (failure: Failure | undefined) => void>();

  constructor({ plan, gather }: Primary, isReplacement: boolean) {
    // Not 'exit', which may come before its last message. A process that cannot be spawned closes too.
    this.ended = new Promise((resolve) =>
      this.#worker.process.once('close', (code, signal) => resolve(signal ?? code ?? 1)),
    );
    this.started = new Promise((resolve, reject) => {
      void this.ended.then((status) => reject(new Error(`A worker ended (${status}) before it could serve.`)));
      this.#worker.on('error', reject).on('message', (message: FromWorker) => {
        if (message.type === 'loaded') {
          this.#hasPlan = true;
          this.#send({ type: 'start', plan: plan(), isReplacement });
        } else if (message.type === 'answer') this.#onAnswer.get(message.id)?.(message.failure);
        else if (message.type === 'failed') reject(errorOf(message.failure));
        else if (message.type === 'gather') void gather().then((report) => this.#send({ type: 'gathered', report }));
        else if (message.type === 'started') {
          this.sinceMs = performance.now();
          resolve(message.started);
        } else if (message.type === 'report') {
          this.lastReport = message.report;
          this.isSilent = false;
          this.#onReport?.();
        }
      });
    });
    void this.ended.then(() => this.#onReport?.());
  }

  get pid(): number | undefined {
    return this.#worker.process.pid;
  }

  /** Whether `lastReport` is fresh. */
  async refresh(): Promise<boolean> {
    if (this.sinceMs === undefined) return false;
    const before = this.lastReport;
    const answer = new Promise<void>((resolve) => {
      this.#onReport = resolve;
    });
    this.#send({ type: 'report' });
    await deadline(systemHost, REPORT_MS, answer).catch(() => {
      this.isSilent = true;
    });
    return this.lastReport !== before;
  }

  /** Rejects if the worker refuses. False if it gave no answer in time; it will still carry out the request. */
  async request(type: PlanRequest['type'], plan: Plan): Promise<boolean> {
    // It will start with the plan that is then in force.
    if (!this.#hasPlan) return false;

    const id = ++this.#lastId;
    const answer = new Promise<Failure | undefined>((resolve) => this.#onAnswer.set(id, resolve));
    this.#send({ type, id, plan });
    const outcome = await deadline(systemHost, ANSWER_MS, answer).catch(() => 'silent' as const);
    this.#onAnswer.delete(id);

    if (typeof outcome === 'object') throw errorOf(outcome);
    return outcome !== 'silent';
  }

  kill(signal: NodeJS.Signals): void {
    this.#worker.process.kill(signal);
  }

  #send(message: ToWorker): void {
    // It may have died just now, and `ended` deals with that.
    this.#worker.send(message, () => undefined);
  }
}

function errorOf({ code, problem, path }: Failure): Error {
  return path ? new FieldError(path, problem, code) : code ? new MintError(code, problem) : new Error(problem);
}
