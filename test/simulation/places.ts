import { resolveLayout } from '../../src/core/layout.js';
import type { Outcome } from './judge.js';
import type { PlannedKey } from './plan.js';

/**
 * The index of the database that granted an ID and, for a counter, its row and the value that the row had to reach.
 * It is worked out from the design, not by the product's code. `scope` is the text that the ID prints for it.
 */
export function placeOf(
  { minting, key }: Pick<Outcome, 'minting' | 'key'>,
  scope: string,
  id: bigint,
  geometry = minting.ledger.cluster.geometry,
) {
  const { name, definition } = key;
  const { members, tables, generation } = geometry;
  if (definition.kind === 'snowflake') {
    const { nodeBits, sequenceBits, nodeLast } = resolveLayout(definition.layout as never);
    return { index: Number(BigInt.asUintN(nodeBits, nodeLast ? id : id >> BigInt(sequenceBits))) % members.length };
  }

  const record = minting.engine.knownRecord(name);
  const start = definition.start as bigint;
  const [lanes, width] = [BigInt(members.length * tables), BigInt(record.width)];
  const stripe = (id - start) / width;
  const lane = Number(definition.strict ? BigInt(record.home) % lanes : stripe % lanes);
  const value = definition.strict ? id : start + (stripe / lanes) * width + ((id - start) % width);
  const row = {
    table: Math.floor(lane / members.length),
    generation,
    key: name,
    counter: rowNameOf(key, scope),
    value,
  };
  return { index: lane % members.length, row };
}

/** A process that has followed a migration may still mint what the generation before granted. */
export const geometriesOf = ({ ledger, first }: Outcome['minting']) =>
  ledger.cluster.geometry.generation === 1 ? [first] : [ledger.cluster.geometry, first];

/** What the judge calls a counter: the text that its IDs print, and the caller's scope, which they do not. */
export const counterOf = (printed: string, scope: string | undefined): string =>
  scope ? `${printed}#${scope}` : printed;

/** The name under which the store has what the judge calls `counter`. */
export function rowNameOf({ definition: { pattern = '' } }: PlannedKey, counter: string): string {
  const [printed, scope] = counter.split('#');
  const forms = {
    '{shop}{date:yy}': [/(.*)(..)/, '$1/$2'],
    '{date:yyyyMMdd}': [/(....)(..)(..)/, '$1/$2/$3'],
    '{date:MM}-{shop}': [/(..)-(.*)/, '$2/$1'],
  };
  const form = forms[pattern.split('|')[0]];
  return [form ? printed.replace(...form) : printed, scope].filter(Boolean).join('/');
}

/** Reads a row's name. Its period is in 2026 or 2027, as no clock is further out. */
export function fieldsOf({ definition: { pattern = '' } }: PlannedKey, name: string) {
  const pieces = name.split('/');
  const shop = pattern.includes('{shop}') ? pieces.shift() : undefined;
  const period = pieces.splice(0, pattern.includes('yyyyMMdd') ? 3 : Number(pattern.includes('{date:')));
  return { shop, isOfOldYear: /^(20)?26$/.test(period[0]), scope: pieces.join('/') };
}

export const hasManyCounters = ({ scopes, definition: { pattern = '|' } }: PlannedKey): boolean =>
  scopes !== undefined || !pattern.startsWith('|');

/** A witness's row has the lane's database before the key's name. */
export const keyOfRow = ({ key }: { key: string }): string => key.replace(/^@\d+\//, '');
