import type { System } from './systems.js';

/** One row of an old table. Numbers are text, so that none is rounded. */
export type Row = Record<keyof System['columns'], string | null> & {
  /** Equal for names that the column's collation takes for one. */
  weight: string | null;
  collation: string;
  /** Which of its name's counters it is, if the name has many. It is null if no scope can stand for that one. */
  scope?: string | null;
  /** What picks that counter in the old system, as a message shows it. */
  reference?: string;
  /** The names of that reference's parts, if it has several, as a message shows them. */
  fields?: string;
};

export interface Table {
  name: string;
  /** The database and the table, without secrets. */
  label: string;
  rows: Row[];
}

export interface SourceOptions {
  system: System;
  /** Tables to read in place of the system's usual ones. */
  tables: string[];
  timeoutMs: number;
}

/** One database of the old system, which is only ever read. */
export interface Source {
  read(): Promise<Table[]>;
  close(): unknown;
}
