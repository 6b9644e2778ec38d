// What the console is told, as far as its caller may know it.

import cluster from 'node:cluster';
import { hostname } from 'node:os';
import type { FastifyRequest } from 'fastify';
import { hasManyCounters, patternOf } from '../../core/keys/counters.js';
import { isStrict, lastValue } from '../../core/keys/definition.js';
import { has } from '../../core/keys/kinds.js';
import { partsOf } from '../../core/template/parts.js';
import type { KeyInfo } from '../../core/types/api.js';
import type { Checkup, DescribedKey, Server, Status } from '../../core/types/console-replies.js';
import { maySee } from '../access.js';
import type { Service } from '../service.js';
import { workersWanted } from '../settings.js';
import { isDirect } from './guard.js';

const MAX_FINDINGS = 100;
const MAX_NODES = 50;

const serverOf = ({ socket }: FastifyRequest): Server => ({ host: hostname(), port: socket.localPort ?? 0 });

/** This server's figures. They need no store. */
export async function statusFor(service: Service, request: FastifyRequest): Promise<Status> {
  const { caller, raw } = request;
  const { engine, settings, access } = service;
  const admin = access.isAdmin(caller, isDirect(raw));
  const { workers, ready, keys, lanes, losses, healing, failing } = await service.gather();
  const visibleKeys = keys
    .filter(({ name }) => maySee(caller, name))
    .map((key) => {
      const record = engine.knownRecord(key.name);
      return { ...key, strict: !!record && isStrict(record.definition), retired: !!record?.retired };
    });

  return {
    ...serverOf(request),
    pid: cluster.isWorker ? process.ppid : process.pid,
    stopping: service.draining,
    admin,
    mints: caller.role !== 'read',
    strategies: admin ? engine.inspector.strategies : [],
    storeTimeMs: engine.nowMs(),
    workers,
    workersWanted: workersWanted(settings.workers),
    ready,
    keys: visibleKeys,
    lanes,
    losses: losses.map(({ foundAtMs, ...loss }) => ({
      ...loss,
      agoMs: foundAtMs.length > 0 ? Date.now() - Math.max(...foundAtMs) : undefined,
    })),
    healing,
    failing: failing.filter(({ key }) => (key === null ? !caller.keys : maySee(caller, key))),
  };
}

/** The findings of `idmint doctor`, and the nodes that it looked at. */
export async function checkupFor(
  { engine: { inspector }, access }: Service,
  request: FastifyRequest,
): Promise<Checkup> {
  const { caller } = request;
  // Only who runs the whole service needs to know a database's settings, files and replicas.
  const seesStores = !caller.keys && (caller.role === 'admin' || !access.hasTokens);
  const [survey, ofStores] = await Promise.all([inspector.survey(), seesStores ? inspector.storeFindings() : []]);

  const visible = survey.findings.filter(({ key }) => key === undefined || maySee(caller, key));
  const findings = [...ofStores, ...visible].sort((a, b) => +(b.level === 'danger') - +(a.level === 'danger'));
  return {
    ...serverOf(request),
    ageMs: Math.max(0, Date.now() - survey.takenAtMs),
    findings: findings.slice(0, MAX_FINDINGS),
    findingCount: findings.length,
    nodes: survey.nodes.toSorted((a, b) => +b.held - +a.held).slice(0, MAX_NODES),
    nodeCount: survey.nodes.length,
    unread: survey.unread,
  };
}

export function describeKey(key: KeyInfo): DescribedKey {
  if (key.problem || !has(key, 'counter')) return key;

  const parts = patternOf(key);
  return {
    ...key,
    last: `${lastValue(key)}`,
    manyCounters: hasManyCounters(key),
    params: partsOf(parts, 'param').map(({ name, width, shared }) => ({ name, width, shared })),
    dated: partsOf(parts, 'date').length > 0,
  };
}
