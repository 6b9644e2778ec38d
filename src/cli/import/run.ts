import { setTimeout as sleep } from 'node:timers/promises';
import { invalid, MintError, messageOf, show } from '../../core/errors.js';
import { suggest } from '../../core/fields.js';
import type { Engine } from '../../engine/engine.js';
import { inParallel } from '../../runtime/async.js';
import type { SharedFlags } from '../command.js';
import { readConfig } from '../config/config.js';
import { tell } from '../output.js';
import { withEngine, withReadingEngine } from '../with-engine.js';
import { type CounterOptions, countersOf, type OldCounter } from './counters.js';
import { openMongoSource } from './mongo-source.js';
import { MysqlSource } from './mysql-source.js';
import { type Entry, type ExistingKey, type Planned, plan } from './plan.js';
import type { Source, SourceOptions, Table } from './source.js';

export interface ImportOptions extends CounterOptions {
  from: string[];
  tables: string[];
  margin: bigint;
  watchSeconds: number;
  dryRun: boolean;
}

export interface Outcome {
  /** False if nothing was written: in a dry run, or because the source is in use. */
  applied: boolean;
  keys: Entry[];
}

/** Keys that are written at the same time share commits. */
const KEYS_AT_ONCE = 256;

type Reading = Map<string, OldCounter>;

/** Reads the old tables twice, writes the keys, and reads once more. */
export async function runImport(flags: SharedFlags, options: ImportOptions): Promise<Outcome> {
  const { margin, watchSeconds, dryRun } = options;
  const config = await readConfig(flags);
  const { keys: declared, timeoutMs } = config.settings;
  const sources = await Promise.all(options.from.map((url) => openSource(url, { ...options, timeoutMs })));
  const readTables = async (): Promise<Table[]> => (await Promise.all(sources.map((source) => source.read()))).flat();
  const read = async (): Promise<Reading> => countersOf(await readTables(), options);
  try {
    const tables = await readTables();
    for (const { label, rows } of tables) tell(`Read ${rows.length} row(s) from ${label}.`);
    checkAllWasFound(tables, options);
    const first = countersOf(tables, options);
    // With a margin the source may move, and only the last reading has to stay within it.
    if (margin === 0n) await sleep(watchSeconds * 1000);
    const second = margin === 0n ? await read() : first;
    const moved = [...second.values()].filter(({ name, state }) => first.get(name)?.state !== state);
    for (const counter of moved) counter.problem = 'It is still moving. Stop the old system, or give --margin.';
    const planFor = (keys: ExistingKey[]): Planned[] => plan([...second.values()], keys, declared, margin);

    if (dryRun || moved.length > 0) {
      return { applied: false, keys: planFor(await withReadingEngine(flags, listKeys)).map(({ entry }) => entry) };
    }
    const keys = await withEngine(flags, {}, async (engine) => apply(engine, planFor(await listKeys(engine))));
    if (keys.some(({ action }) => action === 'advance')) {
      tell('Waiting 5 s, for running processes to drop what they hold of the keys that were advanced.');
      await sleep(5000);
    }
    const last = await read().catch((error: unknown) => {
      const message = `The keys were written, but the source was not checked again, so import again. ${messageOf(error)}`;
      throw new MintError('STORE_UNAVAILABLE', message);
    });
    return { applied: true, keys: recheck(keys, second, last, margin) };
  } finally {
    await Promise.all(sources.map((source) => source.close()));
  }
}

async function openSource(url: string, options: SourceOptions): Promise<Source> {
  return options.system.database === 'mongodb' ? openMongoSource(url, options) : new MysqlSource(url, options);
}

/** A misspelt table or name would leave a key below IDs that were issued. */
function checkAllWasFound(tables: Table[], { tables: wanted, renames }: ImportOptions): void {
  const missing = wanted.find((table) => !tables.some(({ name }) => name === table));
  if (missing) throw invalid(`No database has the table ${show(missing)}, or this user may not read it.`);

  const names = new Set(tables.flatMap(({ rows }) => rows.map(({ name }) => name ?? '')));
  const unknown = [...renames.keys()].find((name) => !names.has(name));
  if (unknown !== undefined)
    throw invalid(`--rename: no row has the name ${show(unknown)}.${suggest(unknown, [...names])}`);
}

async function listKeys(engine: Engine): Promise<ExistingKey[]> {
  const keys = await engine.keys.list();
  return keys.map((key) => ({ ...key, past: engine.knownRecord(key.name)?.past ?? null }));
}

async function apply({ keys }: Engine, planned: Planned[]): Promise<Entry[]> {
  let outage: MintError | undefined;
  await inParallel(planned, KEYS_AT_ONCE, async ({ entry, definition, scopes }) => {
    if (entry.action !== 'create' && entry.action !== 'advance') return;
    try {
      // Each of thousands of rows would otherwise wait out its own time.
      if (outage) throw outage;
      // A key is born with its start, so there is no moment at which it could mint below it.
      if (definition) await keys.create(entry.key, definition);
      else if (!scopes) await keys.advance(entry.key, BigInt(entry.start as string) - 1n);
      await inParallel([...(scopes ?? [])], KEYS_AT_ONCE, async ([scope, start]) => {
        await keys.advance(entry.key, start - 1n, { scope });
      });
    } catch (error) {
      if (error instanceof MintError && error.retryable) outage = error;
      const advice = scopes ? 'Some scopes may still start at 1, so import again before you mint.' : 'Import again.';
      Object.assign(entry, { action: 'refuse', note: `${messageOf(error)} ${advice}` });
    }
  });
  return planned.map(({ entry }) => entry);
}

/** Marks the names that moved, or moved past their margin, while the keys were written. */
function recheck(entries: Entry[], before: Reading, after: Reading, margin: bigint): Entry[] {
  const byName = new Map(entries.map((entry) => [entry.key, entry]));
  for (const { name, state, firstUnused } of after.values()) {
    const entry = byName.get(name);
    const safe =
      margin === 0n
        ? before.get(name)?.state === state
        : firstUnused !== undefined && entry?.start && firstUnused <= BigInt(entry.start);
    if (safe || entry?.action === 'refuse') continue;
    const note = entry
      ? `It moved${margin === 0n ? '' : ' past the margin'} during the import. Do not mint from it: stop the old system and import again.`
      : 'It appeared during the import. Import again.';
    byName.set(name, { key: name, action: 'refuse', start: null, step: null, note });
  }
  return [...byName.values()];
}
