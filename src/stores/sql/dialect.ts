import type { Finding } from '../../ledger/store.js';
import type { Query } from './driver.js';

export interface TableShape {
  comment: string;
  /** Name, kind and comment. A number is text of at most that many bytes. */
  columns: [string, number | 'json' | 'integer' | 'time', string][];
  primaryKey: string;
}

export const RECORDS: TableShape = {
  comment: 'idmint: the identity of the cluster, its keys and its node numbers. Edits can repeat IDs.',
  columns: [
    ['section', 64, 'The kind of record'],
    ['name', 1200, 'Its name within the section'],
    ['body', 'json', 'Its content, as JSON'],
    ['version', 'integer', 'Rises by one with each write'],
  ],
  primaryKey: 'section, name',
};

export const COUNTERS: TableShape = {
  comment: 'idmint: how far each counter of one lane is reserved. Lowering or deleting a row can repeat IDs.',
  columns: [
    ['generation', 'integer', 'Rises with each migration; the stamp record names the one in use'],
    ['scope', 600, 'The parameters and period of a template; empty for the root counter of a key'],
    ['key_name', 1200, 'The key'],
    [
      'last_reserved',
      'integer',
      'With one lane, the last ID reserved; with several, start - 1 + the count of positions reserved in this lane',
    ],
    ['version', 'integer', 'Rises by one with each write'],
    ['updated_at', 'time', 'When last_reserved last moved, in UTC'],
  ],
  primaryKey: 'generation, scope, key_name',
};

/** Where the SQL of the engines differs. Arguments are SQL unless they say otherwise. */
export interface Dialect {
  /** What the qualified names of this store's tables start with. */
  prefix: string;
  /** Selects, as `name`, the qualified names of tables that this user can see: ours, and perhaps others. */
  listTables: string;
  /** Creates a table unless a rival has. */
  createTable(table: string, shape: TableShape): string;
  /** Text from UTF-8 bytes in hex, and back. Hex means the same under every quoting mode and character set. */
  fromHex(digits: string): string;
  toHex(column: string): string;
  now: string;
  unixMs(time: string): string;
  shareLock: string;
  /** Statements that make a write wait its turn for a guard that it reads, or one that it changes. */
  queueFor(guard: string, purpose: 'read' | 'change'): string[];
  /** Ends an INSERT. With no assignments, a row that is there stays and counts as unchanged. */
  onConflict(primaryKey: string, assignments?: string): string;
  /** An integer expression that also notes its value, for `noted` to give later in the same packet. */
  note(name: string, value: string): string;
  noted(name: string): string;
  /** Counters past this one, in a form for which the engine uses its index. */
  after(scope: string, key: string): string;
  diagnose(query: Query): Promise<Finding[]>;
}
