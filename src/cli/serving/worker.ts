// The program of one worker, which workers.ts starts.
import cluster from 'node:cluster';
import { MintError, messageOf } from '../../core/errors.js';
import { FieldError } from '../../core/fields.js';
import { deadline, shared } from '../../runtime/async.js';
import { systemHost } from '../../runtime/host.js';
import type { Report } from '../../server/figures/report.js';
import { type Instance, startInstance } from './instance.js';
import { openLog } from './log.js';
import type { Failure, FromWorker, PlanRequest, ToWorker } from './plan.js';
import { bucketsOfPrimary } from './shared-buckets.js';
import { stopSignal } from './signals.js';

const GATHER_MS = 5000;

// Otherwise Node exits the moment that the primary is killed, with requests unanswered and nothing handed back.
if (cluster.worker) cluster.worker.exitedAfterDisconnect = true;
const stop = Promise.race([stopSignal(), new Promise((resolve) => process.once('disconnect', resolve))]);
// A SIGHUP to the process group comes here too. The primary reads the config, and passes it on.
process.on('SIGHUP', () => undefined);

const waitingFor = new Map<ToWorker['type'], (message: never) => void>();
process.on('message', (message: ToWorker) => waitingFor.get(message.type)?.(message as never));

/** It never rejects: if the primary is gone, `stop` says so. */
function send(message: FromWorker): Promise<unknown> {
  return new Promise((resolve) => process.send?.(message, resolve));
}

function ask<T extends ToWorker['type']>(question: FromWorker, answer: T): Promise<Extract<ToWorker, { type: T }>> {
  void send(question);
  return new Promise((resolve) => waitingFor.set(answer, resolve));
}

let gathered: Report;
const refresh = shared(async () => {
  const answer = ask({ type: 'gather' }, 'gathered');
  gathered = (await deadline(systemHost, GATHER_MS, answer, 'The primary process')).report;
});

function failureOf(error: unknown): Failure {
  if (error instanceof FieldError) return { code: error.code, problem: error.problem, path: error.path };
  return { code: error instanceof MintError ? error.code : undefined, problem: messageOf(error), path: undefined };
}

// A reload can come while this worker is starting. It waits here, and takes effect before any request is read.
let onStarted: (instance: Instance) => void = () => undefined;
const started = new Promise<Instance>((resolve) => {
  onStarted = resolve;
});
async function carryOut({ type, id, plan }: PlanRequest): Promise<void> {
  const failure = await (await started)[type](plan).then(() => undefined, failureOf);
  await send({ type: 'answer', id, failure });
}
waitingFor.set('check', carryOut).set('reload', carryOut);

const order = await Promise.race([ask({ type: 'loaded' }, 'start'), stop.then(() => undefined)]);
const { plan, isReplacement } = order ?? process.exit();
const log = openLog(plan.settings.logLevel);
const gather = (): Promise<Report> => refresh().then(() => gathered);
const role = { gather, isReplacement, buckets: bucketsOfPrimary() };
const instance = await startInstance(plan, log, role).catch(async (error) => {
  await send({ type: 'failed', failure: failureOf(error) });
  process.exit(1);
});
onStarted(instance);

waitingFor.set('report', () => void send({ type: 'report', report: instance.report() }));
await send({ type: 'started', started: { url: instance.url, sampleKey: instance.sampleKey } });
await stop;
await instance.stop();
await send({ type: 'report', report: instance.report() });
await log.finish();
process.exit();
