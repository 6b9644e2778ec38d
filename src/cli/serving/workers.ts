import cluster from 'node:cluster';
import { fileURLToPath } from 'node:url';
import { messageOf } from '../../core/errors.js';
import type { Logger } from '../../core/types/api.js';
import { shared } from '../../runtime/async.js';
import { type Backoff, backoffMs } from '../../runtime/backoff.js';
import { addReports, countsOf, NO_REPORT, type Report } from '../../server/figures/report.js';
import { Child, type Primary } from './child.js';
import type { Plan, Serving, Started } from './plan.js';
import { shareBuckets } from './shared-buckets.js';

const RESTART: Backoff = { firstMs: 100, longestMs: 10_000 };
/** A worker that has served this long is replaced with no more than the first delay. */
const STEADY_MS = 30_000;

/** Keeps `count` workers running on one port. It rejects if one of the first cannot start. */
export async function startWorkers(
  firstPlan: Plan,
  count: number,
  logger: Logger,
  complete: (sum: Report) => Report,
): Promise<Serving> {
  cluster.setupPrimary({ exec: fileURLToPath(new URL('serving-worker.js', import.meta.url)), args: [] });
  shareBuckets();
  const children = new Set<Child>();
  let plan = firstPlan;
  let stopping = false;
  let departed = NO_REPORT;
  let sum = NO_REPORT;

  const refresh = shared(async () => {
    const fresh = new Set<Child>();
    // A worker that hangs is waited for only once, or it would hold up every report of the others.
    const asked = [...children].filter(({ isSilent }) => !isSilent);
    await Promise.all(asked.map(async (child) => (await child.refresh()) && fresh.add(child)));
    for (const { pid, isSilent } of asked) if (isSilent) logger.warn({ worker: pid }, 'worker does not answer');

    const reports = Array.from(children, (child) => (fresh.has(child) ? child.lastReport : countsOf(child.lastReport)));
    sum = reports.reduce(addReports, departed);
  });

  const primary: Primary = { plan: () => plan, gather: () => refresh().then(() => complete(sum)) };

  function start(isReplacement: boolean): Child {
    const child = new Child(primary, isReplacement);
    children.add(child);
    void child.ended.then(() => {
      children.delete(child);
      departed = addReports(departed, countsOf(child.lastReport));
    });
    return child;
  }

  async function keepRunning(first: Child): Promise<void> {
    for (let child = first, failures = 0; ; ) {
      const status = await child.ended;
      if (stopping) return;
      const steady = child.sinceMs !== undefined && performance.now() - child.sinceMs > STEADY_MS;
      failures = steady ? 1 : failures + 1;
      const delayMs = backoffMs(failures, RESTART);
      logger.warn({ worker: child.pid, status, delayMs }, 'worker ended; replacing it');
      await new Promise((resolve) => setTimeout(resolve, delayMs));
      if (stopping) return;
      child = start(true);
      await child.started.then(
        () => logger.info({ worker: child.pid }, 'worker replaced'),
        (error) => stopping || logger.error({ worker: child.pid, reason: messageOf(error) }, 'worker cannot start'),
      );
    }
  }

  /** A worker that hangs has no say, or it could keep a removed token working in all the others. */
  async function check(wanted: Plan): Promise<void> {
    const serving = [...children].filter(({ sinceMs }) => sinceMs !== undefined);
    const answered = await Promise.all(serving.map((child) => child.request('check', wanted)));
    if (!answered.includes(true)) throw new Error('No worker answered, so the config could not be checked yet.');
  }

  async function reload(wanted: Plan): Promise<void> {
    // The config may say port 0, and a new worker must get the port that the others have.
    const { port, respPort } = plan.settings;
    plan = { ...wanted, settings: { ...wanted.settings, port, respPort } };
    await Promise.all(
      Array.from(children, (child) => child.request('reload', plan).catch((error) => replace(child, error))),
    );
  }

  /** It may have taken over a part of the plan, and a new worker starts with the whole. */
  function replace(child: Child, error: unknown): void {
    logger.error({ worker: child.pid, reason: messageOf(error) }, 'worker cannot reload');
    child.kill('SIGTERM');
  }

  /** Resolves with the number of workers that did not stop cleanly. */
  async function endAll(): Promise<number> {
    stopping = true;
    const all = [...children];
    // Requests and then the hand-back each get `timeoutMs`, and a worker that is starting needs as much again.
    const limitMs = plan.settings.drainSeconds * 1000 + 4 * (plan.options.timeoutMs ?? 0) + 5000;
    const limit = setTimeout(() => {
      for (const child of children) child.kill('SIGKILL');
    }, limitMs);
    for (const child of all) child.kill('SIGTERM');
    const clean = await Promise.all(all.map(async (child) => (await child.ended) === 0 || child.sinceMs === undefined));
    clearTimeout(limit);
    return clean.filter((isClean) => !isClean).length;
  }

  async function stop(): Promise<void> {
    const unclean = await endAll();
    if (unclean > 0)
      throw new Error(`${unclean} of the workers did not stop cleanly. The IDs that they held are skipped.`);
  }

  const first = Array.from({ length: count }, () => start(false));
  try {
    const [started] = await Promise.all(first.map((child) => child.started));
    for (const child of first) void keepRunning(child);
    return { ...(started as Started), check, reload, stop };
  } catch (error) {
    await endAll();
    throw error;
  }
}
