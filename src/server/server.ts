import { isIPv6 } from 'node:net';
import { setTimeout as sleep } from 'node:timers/promises';
import { Server as TlsServer } from 'node:tls';
import type { Logger } from '../core/types/api.js';
import type { Engine } from '../engine/engine.js';
import { Access } from './access.js';
import { Batches } from './batches.js';
import { Budget } from './budget/budget.js';
import { Turns } from './budget/turns.js';
import { type Report, Tally } from './figures/report.js';
import { type App, createApp } from './http/app.js';
import { leafRoutes } from './http/compat/leaf.js';
import { tinyidRoutes } from './http/compat/tinyid.js';
import { createHttpServer, listenHttp } from './http/listener.js';
import { batchRoute } from './http/routes/batch.js';
import { consoleRoutes } from './http/routes/console.js';
import { consoleDataRoutes } from './http/routes/console-data.js';
import { counterRoutes } from './http/routes/counters.js';
import { idRoutes } from './http/routes/ids.js';
import { keyRoutes } from './http/routes/keys.js';
import { leaseRoute } from './http/routes/leases.js';
import { rangeRoute } from './http/routes/ranges.js';
import { statusRoutes } from './http/routes/status.js';
import { watchRoute } from './http/routes/watch.js';
import type { BucketSource } from './limits/buckets.js';
import { listenResp } from './resp/listener.js';
import type { Listener, Service } from './service.js';
import type { ServerSettings } from './settings.js';
import { keepTickShape } from './tick-shape.js';
import { Waiting } from './waiting.js';

/** Each adds its routes, if the settings ask for them. */
const ROUTES: ((app: App, service: Service) => void | Promise<void>)[] = [
  idRoutes,
  rangeRoute,
  keyRoutes,
  counterRoutes,
  watchRoute,
  leaseRoute,
  batchRoute,
  statusRoutes,
  consoleRoutes,
  consoleDataRoutes,
  leafRoutes,
  tinyidRoutes,
];

export interface RunningServer {
  /** Where this machine reaches it. */
  url: string;
  port: number;
  respPort: number | undefined;
  /** This worker's figures. */
  report(): Report;
  /** Takes over the settings that can change with no restart. Open connections keep the certificate that they have. */
  reload(settings: ServerSettings): void;
  /** Turns unready, goes on for `drainSeconds`, and finishes what was asked. The caller then closes the engine. */
  close(): Promise<void>;
}

/** Serves one engine. A worker passes `gather`, which gives the figures of all workers. */
export async function startServer(
  engine: Engine,
  settings: ServerSettings,
  logger: Logger,
  gather?: () => Promise<Report>,
  buckets?: BucketSource,
): Promise<RunningServer> {
  keepTickShape();
  const access = new Access(settings, buckets);
  const tally = new Tally(engine, access);
  const budget = new Budget(logger);
  const turns = new Turns();
  const waiting = new Waiting(budget, (key) => engine.knownRecord(key) !== undefined);
  const report = (): Report => tally.report(waiting.refused);
  const service: Service = {
    engine,
    settings,
    logger,
    waiting,
    budget,
    turns,
    batches: new Batches({ engine, waiting, budget, turns }),
    failures: tally.failures,
    access,
    draining: false,
    countError: (code) => tally.countError(code),
    gather: gather ?? (async () => report()),
  };
  const app = await createApp(service, createHttpServer(settings.tls));
  for (const addRoutes of ROUTES) await addRoutes(app, service);

  const listeners: { http?: Listener; resp?: Listener } = {};
  async function closeListeners(): Promise<void> {
    await Promise.all(Object.values(listeners).map((each) => each.close()));
    budget.close();
  }
  try {
    if (settings.respPort !== undefined) listeners.resp = await listenResp(service, settings.respPort);
    listeners.http = await listenHttp(app, service);
  } catch (error) {
    await closeListeners();
    throw error;
  }

  let closing: Promise<void> | undefined;
  async function drain(): Promise<void> {
    service.draining = true;
    await sleep(settings.drainSeconds * 1000);
    await closeListeners();
  }
  function reload(changed: ServerSettings): void {
    service.access.replace(changed);
    tally.failures.noteReload();
    for (const { server } of Object.values(listeners)) {
      if (changed.tls && server instanceof TlsServer) server.setSecureContext(changed.tls);
    }
  }
  const { port } = listeners.http;
  return {
    url: urlOf(settings, port),
    port,
    respPort: listeners.resp?.port,
    report,
    reload,
    close: () => (closing ??= drain()),
  };
}

function urlOf({ host, tls }: ServerSettings, port: number): string {
  const reachable = host === '0.0.0.0' || host === '::' ? '127.0.0.1' : host;
  return `${tls ? 'https' : 'http'}://${isIPv6(reachable) ? `[${reachable}]` : reachable}:${port}`;
}
