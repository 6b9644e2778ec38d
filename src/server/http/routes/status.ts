import cluster from 'node:cluster';
import { hostname } from 'node:os';
import { z } from 'zod';
import { MintError } from '../../../core/errors.js';
import { type Caller, maySee } from '../../access.js';
import { METRICS_TYPE, printMetrics } from '../../figures/metrics.js';
import type { Report } from '../../figures/report.js';
import type { Service } from '../../service.js';
import type { App } from '../app.js';
import { Lane, Node, Status } from '../schemas.js';

const READ = { right: 'read' } as const;
const Ok = z.object({ status: z.literal('ok') }).meta({ id: 'Ok', description: 'Yes.' });

/** Health, figures and the API's description. */
export function statusRoutes(app: App, service: Service): void {
  const { engine, waiting } = service;
  const reportFor = async (caller: Caller): Promise<Report> => {
    const report = await service.gather();
    const keys = report.keys.filter(({ name }) => maySee(caller, name));
    // A token that is kept to some keys belongs to one team, and others' names and traffic are not its business.
    const tokens = report.tokens.filter(({ name }) => !caller.keys || name === caller.account.figures.name);
    return { ...report, keys, tokens };
  };

  app.route({
    method: 'GET',
    url: '/healthz',
    schema: { operationId: 'checkHealth', summary: 'Whether the process answers', response: { 200: Ok } },
    handler: async (_, reply) => reply.header('cache-control', 'no-store').send({ status: 'ok' }),
  });

  app.route({
    method: 'GET',
    url: '/readyz',
    schema: { operationId: 'checkReady', summary: 'Whether to send requests here', response: { 200: Ok } },
    handler: async (_, reply) => {
      if (service.draining) throw new MintError('CLOSED', 'This server is stopping. Use another.');
      // The route is open, so it names no store.
      if (!engine.ready) throw new MintError('STORE_UNAVAILABLE', 'No lane is up and no IDs are left. See /v1/lanes.');
      return reply.header('cache-control', 'no-store').send({ status: 'ok' });
    },
  });

  app.route({
    method: 'GET',
    url: '/v1/status',
    config: READ,
    schema: { operationId: 'getStatus', summary: "Show this server's figures", response: { 200: Status } },
    handler: async ({ caller, socket }) => {
      const { workers, ready, nodes, clockOffsetMs, keys, lanes, losses, healing } = await reportFor(caller);
      const node = nodes[0] ?? null;
      const server = {
        host: hostname(),
        port: socket.localPort ?? 0,
        pid: cluster.isWorker ? process.ppid : process.pid,
      };
      const figures = { node, nodes, clockOffsetMs, keys, lanes, losses, healing };
      return { ...server, workers, ready: ready && !service.draining, ...figures };
    },
  });

  app.route({
    method: 'GET',
    url: '/v1/lanes',
    config: READ,
    schema: {
      operationId: 'listLanes',
      summary: "Show each lane's health",
      response: { 200: z.array(Lane).describe('The lanes, as this server sees them.') },
    },
    handler: async () => (await service.gather()).lanes,
  });

  app.route({
    method: 'GET',
    url: '/v1/nodes',
    config: READ,
    schema: {
      operationId: 'listNodes',
      summary: 'Show node numbers and clocks',
      response: { 200: z.array(Node).describe('Every node number that has been held.') },
    },
    handler: () => waiting.run('', () => engine.nodes()),
  });

  app.route({
    method: 'GET',
    url: '/metrics',
    config: READ,
    schema: {
      operationId: 'getMetrics',
      summary: 'Figures for Prometheus',
      response: { 200: { description: 'The metrics.', content: { 'text/plain': { schema: z.string() } } } },
    },
    handler: async ({ caller }, reply) => {
      const [report, shares] = await Promise.all([reportFor(caller), engine.usage.read()]);
      const visible = shares.filter(({ name }) => maySee(caller, name));
      return reply.type(METRICS_TYPE).send(await printMetrics(report, visible));
    },
  });

  app.get('/openapi.json', () => app.swagger());
}
