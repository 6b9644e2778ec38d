import { messageOf, show } from '../../core/errors.js';
import { larger } from '../../core/fields.js';
import { foldName, readName } from '../../core/keys/names.js';
import type { Row, Table } from './source.js';
import type { System } from './systems.js';

/** One name of the old system, across all its tables; or the names that were renamed to one. */
export interface OldCounter {
  /** Its key's name. */
  name: string;
  /** The first ID that the old system cannot have issued under this name or a twin of it. */
  firstUnused: bigint | undefined;
  /** The same for each of its scopes, if it has a counter for each. */
  scopes: Map<string, bigint> | undefined;
  step: number | undefined;
  description: string | undefined;
  /** Its value in each table. It differs between two readings if the counter moved. */
  state: string;
  /** Why it cannot be imported. */
  problem: string | undefined;
  /** What callers will notice. */
  note: string | undefined;
}

export interface CounterOptions {
  system: System;
  /** The largest that the old system ever used, for tables that do not record it. */
  step: number | undefined;
  /** Keys' names by their old ones. */
  renames: Map<string, string>;
}

type KeyedRow = Row & { key: string };

export function countersOf(tables: Table[], { system, step, renames }: CounterOptions): Map<string, OldCounter> {
  const rows = tables
    .flatMap((table) => table.rows)
    .map((row) => ({ ...row, key: renames.get(row.name ?? '') ?? row.name ?? '' }));
  const spellingsOf = speller(rows);
  const bySpelling = groups(rows, spellingsOf);
  const found = { tables: BigInt(tables.length), step: BigInt(step ?? 0) };
  const counters = new Map<string, OldCounter>();
  for (const [name, own] of groups(rows, (row) => [row.key])) {
    const alike = [...new Set(own.flatMap(spellingsOf))].flatMap((spelling) => bySpelling.get(spelling) ?? []);
    const twins = [...new Set(alike.map((row) => row.key))].filter((other) => other !== name);
    const unreadable = alike.find(({ value }) => !/^-?\d+$/.test(value ?? ''));
    const highest = unreadable ? undefined : alike.map(({ value }) => BigInt(value ?? 0)).reduce(larger);
    const largestStep = step ?? largest(own.map((row) => Number(row.step)));
    const isScoped = own.some(({ scope }) => scope !== undefined);
    counters.set(name, {
      name,
      firstUnused: highest === undefined ? undefined : system.firstUnused(highest, found),
      scopes: isScoped && !unreadable ? scopesOf(own, (value) => system.firstUnused(value, found)) : undefined,
      step: largestStep >= 1 ? largestStep : undefined,
      description: own.find((row) => row.description)?.description?.slice(0, 1000),
      state: own.map(({ value }) => value).join(),
      problem:
        system.refuse?.(name) ??
        (unreadable && `Its ${system.columns.value} is ${show(unreadable.value)}, not a whole number.`) ??
        twinProblem(twins) ??
        (isScoped ? mixedProblem(own) : undefined) ??
        nameProblem(name),
      note: [renameNote(own), deltaNote(own), scopeNote(own), fieldsNote(own)].filter(Boolean).join(' ') || undefined,
    });
  }
  return counters;
}

/**
 * Two rows that share a spelling may be one counter to the old system's callers, since MySQL compares names under a
 * collation; as two keys they would give those callers the same IDs. Or they differ by case, which keys may not.
 */
function speller(rows: Row[]): (row: KeyedRow) => string[] {
  // Weights of different collations cannot be compared, so there we assume that case and accents do not count.
  const mixed = new Set(rows.map(({ collation }) => collation)).size > 1;
  const fold = (name: string): string => foldName(name.trimEnd());
  return ({ name, key, weight, collation }) => {
    const bare = fold(name ?? '')
      .normalize('NFKD')
      .replace(/[\u0300-\u036f]/g, '');
    return [`weight ${collation} ${weight}`, `key ${fold(key)}`, ...(mixed ? [`bare ${bare}`] : [])];
  };
}

function groups(rows: KeyedRow[], keysOf: (row: KeyedRow) => string[]): Map<string, KeyedRow[]> {
  const grouped = new Map<string, KeyedRow[]>();
  for (const row of rows) {
    for (const key of keysOf(row)) {
      if (!grouped.get(key)?.push(row)) grouped.set(key, [row]);
    }
  }
  return grouped;
}

/** A name can have more rows than `Math.max` takes arguments. */
const largest = (values: number[]): number => values.reduce((a, b) => Math.max(a, b));

/** Two rows can have one scope, such as an ObjectId and its text. */
function scopesOf(rows: Row[], firstUnused: (value: bigint) => bigint): Map<string, bigint> {
  const scopes = new Map<string, bigint>();
  for (const { scope, value } of rows) {
    if (scope) scopes.set(scope, larger(scopes.get(scope) ?? 1n, firstUnused(BigInt(value ?? 0))));
  }
  return scopes;
}

function mixedProblem(rows: Row[]): string | undefined {
  const plain = rows.find(({ scope }) => scope === undefined);
  if (!plain) return undefined;
  return (
    `It has counters with a reference, and one at ${plain.value} with none, and a key is either scoped or not. ` +
    'Import from a copy of the collection that has only the kind in use.'
  );
}

/** The plugin refuses the same references, so leaving their counters out repeats nothing. */
function scopeNote(rows: Row[]): string | undefined {
  const [first, ...others] = rows.filter(({ scope }) => scope === null);
  if (!first) return undefined;
  return (
    `Left out ${others.length + 1} counter(s) whose reference cannot be a scope, such as ${first.reference} at ` +
    `${first.value}. If you give such documents a scope, first advance it: see idmint keys advance --help.`
  );
}

/** A scope lists its values in the order of their names, so other names could pick a counter that starts from 1. */
function fieldsNote(rows: Row[]): string | undefined {
  const fields = rows.findLast((row) => row.fields)?.fields;
  return fields && `The plugin's scope must give an object with exactly the names ${fields}.`;
}

function twinProblem(twins: string[]): string | undefined {
  if (twins.length === 0) return undefined;
  return (
    `It differs from ${twins.map(show).join(' and ')} only by case, accents or spaces. ` +
    'Give them one key with --rename, and give their callers its name.'
  );
}

function nameProblem(name: string): string | undefined {
  try {
    readName(name);
    return undefined;
  } catch (error) {
    return `${messageOf(error)} Give it another with --rename.`;
  }
}

function renameNote(rows: KeyedRow[]): string | undefined {
  const names = new Set(rows.filter(({ name, key }) => name !== key).map(({ name }) => name));
  return names.size > 0 ? `Renamed from ${[...names].map(show).join(' and ')}.` : undefined;
}

/** Tinyid deals IDs among its databases by their remainder. */
function deltaNote(rows: Row[]): string | undefined {
  const delta = largest(rows.map((row) => Number(row.delta)));
  const seen = new Set(rows.map(({ remainder }) => remainder)).size;
  if (seen >= delta || rows.every(({ remainder }) => remainder === null)) return undefined;
  return `Only ${seen} of its ${delta} remainders were found, and the key gives them all. Is a database missing from --from?`;
}
