/** Where another system keeps its counters, and what they mean. */
export interface System {
  /** Defaults to MySQL. */
  database?: 'mongodb';
  /** Its usual tables, and their names as a message gives them. */
  tables: RegExp;
  tablesText: string;
  /** The column of each part of a row, in lower case. */
  columns: { name: string; value: string; step?: string; description?: string; delta?: string; remainder?: string };
  /** The first ID that it cannot have issued, from the largest value of a name in any of its `tables`. */
  firstUnused(value: bigint, found: { tables: bigint; step: bigint }): bigint;
  /** Why a row of this name cannot become a key. */
  refuse?(name: string): string | undefined;
}

export type SystemName = 'leaf' | 'tinyid' | 'cosid' | 'sequence' | 'mongoose-sequence';

export const SYSTEMS: Record<SystemName, System> = {
  leaf: {
    tables: /^leaf_alloc$/i,
    tablesText: 'leaf_alloc',
    columns: { name: 'biz_tag', value: 'max_id', step: 'step', description: 'description' },
    // Leaf's ranges end below max_id.
    firstUnused: (value) => value,
  },
  tinyid: {
    tables: /^tiny_id_info$/i,
    tablesText: 'tiny_id_info',
    columns: { name: 'biz_type', value: 'max_id', step: 'step', delta: 'delta', remainder: 'remainder' },
    firstUnused: (value) => value + 1n,
  },
  cosid: {
    tables: /^cosid$/i,
    tablesText: 'cosid',
    columns: { name: 'name', value: 'last_max_id' },
    firstUnused: (value) => value + 1n,
    refuse: (name) =>
      name.includes('@')
        ? 'It counts within one date. Make a template key for it, and before any caller mints, ' +
          'continue its periods: see idmint keys advance --help.'
        : undefined,
  },
  sequence: {
    tables: /^sequence(_?\d+)?$/i,
    tablesText: 'sequence, sequence0, sequence1, ...',
    columns: { name: 'name', value: 'value' },
    // The range in use may lie above the stored value, by up to one round of all the tables.
    firstUnused: (value, { tables, step }) => value + step * tables + 1n,
  },
  'mongoose-sequence': {
    database: 'mongodb',
    tables: /^counters$/,
    tablesText: 'counters',
    columns: { name: 'id', value: 'seq' },
    firstUnused: (value) => value + 1n,
    refuse: (name) => (name === '' ? 'A document with no id is not from mongoose-sequence.' : undefined),
  },
};
