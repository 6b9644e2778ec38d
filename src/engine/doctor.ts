import type { KeyInfo, NodeInfo } from '../core/api.js';
import { hasManyCounters } from '../core/counters.js';
import { compare } from '../core/definition.js';
import { messageOf } from '../core/errors.js';
import type { LaneStatus } from '../core/status.js';
import type { Database } from '../ledger/cluster/database.js';
import { placeOf } from '../ledger/format/geometry.js';
import type { Tally } from '../ledger/healing/differences.js';
import type { Finding } from '../ledger/store.js';
import { checkPairs } from './doctor-pairs.js';
import { type Opened, type Platform, systemPlatform } from './open.js';
import { openAsItIs, withDatabases } from './operations.js';
import { readOptions, type Settings } from './options.js';

const CLOCK_TOLERANCE_MS = 1000;
const YEAR_MS = 365 * 86_400_000;

export interface Checkup {
  /** Null if the databases do not make up a cluster. */
  geometry: { generation: number; databases: number; tables: number; format: number } | null;
  /** `clockOffsetMs` is this machine's clock minus the store's. */
  stores: { store: string; reachable: boolean; clockOffsetMs: number | null }[];
  /** `latencyMs` is that of a read of the lane's table. */
  lanes: Pick<LaneStatus, 'lane' | 'store' | 'witness' | 'table' | 'state' | 'latencyMs'>[];
  /** With a witness: how much only some of the databases have. Null if they could not be compared. */
  differences: Tally | null;
  findings: Finding[];
}

const danger = (message: string): Finding => ({ level: 'danger', message });
const warning = (message: string): Finding => ({ level: 'warning', message });

/** Looks for what could repeat an ID or stop a key. It reserves nothing. `options` are the library's. */
export async function doctor(options: object, platform = systemPlatform()): Promise<Checkup> {
  const settings = readOptions(options);
  const checkup: Checkup = { geometry: null, stores: [], lanes: [], differences: null, findings: [] };
  const checks = await withDatabases(settings, settings, platform, ({ databases }) =>
    Promise.all(databases.map((database) => checkStore(database, settings, platform))),
  );
  checkup.stores = checks.map(({ store }) => store);
  checkup.findings = checks.flatMap(({ findings }) => findings);
  if (settings.initialize && checks.every(({ empty }) => empty)) {
    checkup.findings.push(
      warning('The store is empty, and the first start will set it up. If it was in use, restore it first.'),
    );
  } else if (checks.some(({ store }) => store.reachable)) {
    let opened: Opened | undefined;
    try {
      opened = await openAsItIs(options, platform);
      await checkCluster(opened, settings, checkup);
    } catch (error) {
      checkup.findings.push(danger(messageOf(error)));
    } finally {
      await opened?.engine.close();
    }
  }
  // Each lane of a database tells of the same fault.
  return { ...checkup, findings: [...new Map(checkup.findings.map((finding) => [finding.message, finding])).values()] };
}

async function checkStore(
  database: Database,
  { witness }: Settings,
  { host }: Platform,
): Promise<{ store: Checkup['stores'][number]; empty: boolean; findings: Finding[] }> {
  const { label } = database;
  try {
    const { stamps } = await database.survey();
    const settings = await database.call((store) => store.diagnose());
    // The first reading was slowed by connecting.
    await database.survey();
    const clockOffsetMs = Math.round(host.wallMs() - database.nowMs()) || 0;
    const findings = settings
      .filter(({ failover }) => !(failover && witness))
      .map(({ level, message }) => ({ level, message: `${label}: ${message}` }));
    if (Math.abs(clockOffsetMs) > CLOCK_TOLERANCE_MS) {
      findings.push(
        warning(`${label}: this machine's clock is ${clockOffsetMs} ms off the store's, which IDs follow. Check NTP.`),
      );
    }
    return { store: { store: label, reachable: true, clockOffsetMs }, empty: stamps.length === 0, findings };
  } catch (error) {
    const store = { store: label, reachable: !database.health.failure, clockOffsetMs: null };
    return { store, empty: false, findings: [danger(messageOf(error))] };
  }
}

async function checkCluster({ engine, ledger }: Opened, settings: Settings, checkup: Checkup): Promise<void> {
  const { cluster, registry } = ledger;
  const { geometry, host } = cluster;
  const { generation, members, tables } = geometry;
  checkup.geometry = { generation, databases: members.length, tables, format: cluster.format };
  for (const { lane, store, witness, table, state, error } of cluster.lanes.status()) {
    const database = state === 'down' ? undefined : cluster.at(placeOf(geometry, lane).index);
    const begunAt = host.monotonicMs();
    const fault = await database
      ?.callBriefly((each) => each.scan({ table, generation: 0, rootsOnly: true }))
      .then(() => undefined, messageOf);
    const latencyMs = database && !fault ? Math.round((host.monotonicMs() - begunAt) * 10) / 10 : null;
    checkup.lanes.push({ lane, store, witness, table, state: fault ? 'down' : state, latencyMs });
    if (fault || error) checkup.findings.push(danger(`${fault ?? error}`));
  }
  if (geometry.witness) {
    const { differences, warnings } = await checkPairs(ledger);
    checkup.differences = differences;
    checkup.findings.push(...warnings.map(warning));
  }

  const nowMs = ledger.nowMs();
  checkup.findings.push(
    ...(await engine.keys.list()).flatMap((key) => [...checkKey(key, nowMs), ...checkPattern(key)]),
    ...(await engine.nodes()).flatMap((node) => checkNode(node, nowMs)),
  );
  for (const [name, named] of settings.keys) {
    const record = registry.known(name);
    try {
      const fields = record ? compare(name, record.definition, named) : [];
      if (fields.length > 0)
        checkup.findings.push(warning(`Key "${name}" is stored with another ${fields.join(', ')} than is declared.`));
    } catch (error) {
      checkup.findings.push(danger(messageOf(error)));
    }
  }
}

function checkKey(key: KeyInfo, nowMs: number): Finding[] {
  if (key.retired) return [];
  if (key.problem) return [danger(key.problem)];
  if (key.capacity) {
    const ending = `Key "${key.name}" runs out of time at ${key.capacity.endsAt.toISOString()}. Plan a new key.`;
    return key.capacity.endsAt.getTime() - nowMs < YEAR_MS ? [danger(ending)] : [];
  }
  if (key.used < 0.75) return [];
  const share = `${Math.floor(key.used * 100)}% of its values`;
  // One full region or day says little about the others.
  if (hasManyCounters(key)) return [warning(`A counter of key "${key.name}" has used ${share}.`)];
  return [
    (key.used < 0.9 ? warning : danger)(`Key "${key.name}" has used ${share}. Raise its max, or plan a new key.`),
  ];
}

function checkPattern({ name, retired, warnings = [] }: KeyInfo): Finding[] {
  return retired ? [] : warnings.map((reason) => warning(`Key "${name}": ${reason}`));
}

function checkNode({ node, holder, horizon, clockOffsetMs, clockRollbackMs }: NodeInfo, nowMs: number): Finding[] {
  if (holder === null || horizon.getTime() <= nowMs) return [];
  const problems = [
    Math.abs(clockOffsetMs) > CLOCK_TOLERANCE_MS && `is ${clockOffsetMs} ms off the store's`,
    clockRollbackMs > 0 && `went back by ${clockRollbackMs} ms`,
  ];
  return problems.flatMap((problem) =>
    problem ? warning(`The clock of node ${node} (${holder}) ${problem}. Check NTP.`) : [],
  );
}
