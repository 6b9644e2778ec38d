import { MintError, messageOf, show } from '../../core/errors.js';
import { mysqlDriver, URL_OPTIONS } from '../../stores/mysql/driver.js';
import type { Fault, Query } from '../../stores/sql/driver.js';
import { Pool } from '../../stores/sql/pool.js';
import { parseServerUrl } from '../../stores/sql/url.js';
import type { System } from './systems.js';

/** One row of an old table. Numbers are text, so that none is rounded. */
export type Row = Record<keyof System['columns'], string | null> & {
  /** Equal for names that the column's collation takes for one. */
  weight: string | null;
  collation: string;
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
export class Source {
  readonly #label: string;
  readonly #pool: Pool;
  readonly #options: SourceOptions;

  constructor(text: string, options: SourceOptions) {
    this.#options = options;
    try {
      if (!/^mysql:\/\//i.test(text.trim())) throw new Error('give a URL like mysql://USER:PASSWORD@HOST/DATABASE.');
      const url = parseServerUrl(text.trim(), URL_OPTIONS);
      const driver = mysqlDriver(url, options);
      // The pool's advice on the other faults is to create things, which suits only a store.
      const fault = (error: unknown): Fault | undefined =>
        (['login', 'tls'] as const).find((kind) => kind === driver.fault(error));
      this.#label = url.label;
      this.#pool = new Pool({ ...driver, fault }, options);
    } catch (error) {
      throw new MintError('INVALID_ARGUMENT', `--from: ${messageOf(error).replace(/^store: /, '')}`);
    }
  }

  async read(): Promise<Table[]> {
    const { system, tables: named } = this.#options;
    const listed = await this.#select<'name'>(
      'SELECT table_name AS name FROM information_schema.tables WHERE table_schema = DATABASE()',
    );
    const names = listed
      .map(({ name }) => name)
      .filter((name) => (named.length > 0 ? named.includes(name) : system.tables.test(name)));
    if (names.length === 0) {
      throw new MintError(
        'INVALID_ARGUMENT',
        `${this.#label} has no table ${named.map(show).join(' or ') || system.tablesText} that this user may read. ` +
          'Grant SELECT on it, or give its name with --from-table.',
      );
    }
    const { name, value, step = 'NULL', description = 'NULL', delta = 'NULL', remainder = 'NULL' } = system.columns;
    const columns = `${name} AS name, ${value} AS value, ${step} AS step, ${description} AS description,
      ${delta} AS delta, ${remainder} AS remainder,
      HEX(WEIGHT_STRING(RTRIM(${name}))) AS weight, COLLATION(${name}) AS collation`;
    const tables: Table[] = [];
    for (const table of names.sort()) {
      const rows = await this.#select<keyof Row>(`SELECT ${columns} FROM \`${table.replaceAll('`', '``')}\``);
      tables.push({ name: table, label: `${this.#label}/${table}`, rows });
    }
    return tables;
  }

  close(): void {
    this.#pool.close();
  }

  async #select<Column extends string>(sql: string): Promise<Record<Column, string>[]> {
    const select = async (query: Query): Promise<Record<Column, string>[]> => {
      await query('SET SESSION TRANSACTION READ ONLY');
      return (await query<Column>(sql)).rows;
    };
    try {
      return await this.#pool.run(select);
    } catch (error) {
      const reason = messageOf(error).replace(/^The store/, 'It');
      throw new MintError('STORE_UNAVAILABLE', `${this.#label} cannot be read. ${reason}`);
    }
  }
}
