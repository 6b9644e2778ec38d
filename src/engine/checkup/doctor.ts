import { messageOf } from '../../core/errors.js';
import type { LaneStatus } from '../../core/types/status.js';
import type { Database } from '../../ledger/database/database.js';
import { placeOf } from '../../ledger/format/geometry.js';
import type { Tally } from '../../ledger/healing/differences.js';
import type { Finding } from '../../ledger/store.js';
import { type Opened, type Platform, systemPlatform } from '../open.js';
import { openAsItIs, withDatabases } from '../operations.js';
import { readOptions, type Settings } from '../options/options.js';
import { checkPairs } from './doctor-pairs.js';
import { checkClock, checkDeclared, checkKey, checkNode, danger, warning, withoutRepeats } from './findings.js';
import { type Diagnosis, judgeDiagnoses, type Pair, pairsOf, possiblePairs } from './shared-servers.js';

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

/** Looks for what could repeat an ID or stop a key. It reserves nothing. `options` are the library's. */
export async function doctor(options: object, platform = systemPlatform()): Promise<Checkup> {
  const settings = readOptions(options);
  const checkup: Checkup = { geometry: null, stores: [], lanes: [], differences: null, findings: [] };
  const checks = await withDatabases(settings, settings, platform, ({ databases }) =>
    Promise.all(databases.map((database) => checkStore(database, settings, platform))),
  );
  checkup.stores = checks.map(({ store }) => store);
  checkup.findings = checks.flatMap(({ findings }) => findings);
  let pairs: Pair[] = settings.witness ? possiblePairs(settings.stores.length, checks.length) : [];

  if (settings.initialize && checks.every(({ empty }) => empty)) {
    checkup.findings.push(
      warning('The store is empty, and the first start will set it up. If it was in use, restore it first.'),
    );
  } else if (checks.some(({ store }) => store.reachable)) {
    let opened: Opened | undefined;
    try {
      opened = await openAsItIs(options, platform);
      pairs = pairsOf(opened.ledger.cluster);
      await checkCluster(opened, settings, checkup);
    } catch (error) {
      checkup.findings.push(danger(messageOf(error)));
    } finally {
      await opened?.engine.close();
    }
  }

  const diagnoses = checks.map(({ diagnosis }) => diagnosis);
  return { ...checkup, findings: withoutRepeats([...judgeDiagnoses(diagnoses, pairs), ...checkup.findings]) };
}

async function checkStore(
  database: Database,
  settings: Settings,
  { host }: Platform,
): Promise<{ store: Checkup['stores'][number]; empty: boolean; findings: Finding[]; diagnosis: Diagnosis }> {
  const { label } = database;
  const diagnosis: Diagnosis = { label, findings: [], server: undefined };
  try {
    const { stamps } = await database.survey();
    diagnosis.findings = await database.call((store) => store.diagnose());
    if (settings.witness) diagnosis.server = await database.store.identifyServer?.().catch(() => undefined);
    // The first reading was slowed by connecting.
    await database.survey();
    const clockOffsetMs = Math.round(host.wallMs() - database.nowMs()) || 0;
    const findings = checkClock(label, clockOffsetMs);
    return { store: { store: label, reachable: true, clockOffsetMs }, empty: stamps.length === 0, findings, diagnosis };
  } catch (error) {
    const store = { store: label, reachable: !database.health.failure, clockOffsetMs: null };
    return { store, empty: false, findings: [danger(messageOf(error))], diagnosis };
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
    const { differences, findings } = await checkPairs(ledger);
    checkup.differences = differences;
    checkup.findings.push(...findings);
  }

  const nowMs = ledger.nowMs();
  checkup.findings.push(
    ...(await engine.keys.list()).flatMap((key) => checkKey(key, nowMs)),
    ...(await engine.nodes()).flatMap((node) => checkNode(node, nowMs)),
  );
  for (const name of settings.keys.keys()) {
    const record = registry.known(name);
    if (record) checkup.findings.push(...checkDeclared(record, settings.keys));
  }
}
