import { invalid, MintError, messageOf, show } from '../../core/errors.js';
import { mysqlDriver } from '../../stores/mysql/driver.js';
import { parseMysqlUrl } from '../../stores/mysql/url.js';
import type { Fault, Query } from '../../stores/sql/driver.js';
import { Pool } from '../../stores/sql/pool.js';
import type { Row, Source, SourceOptions, Table } from './source.js';

const PARTS = ['name', 'value', 'step', 'description', 'delta', 'remainder'] as const;

export class MysqlSource implements Source {
  readonly #label: string;
  readonly #pool: Pool;
  readonly #options: SourceOptions;

  constructor(text: string, options: SourceOptions) {
    this.#options = options;
    try {
      if (!/^(mysql|mariadb):\/\//i.test(text.trim()))
        throw new Error('give a URL like mysql://USER:PASSWORD@HOST/DATABASE.');
      const url = parseMysqlUrl(text.trim());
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
    const tables: Table[] = [];
    for (const table of names.sort()) {
      const columns = await this.#columnsOf(table);
      const rows = await this.#select<keyof Row>(`SELECT ${columns} FROM \`${table.replaceAll('`', '``')}\``);
      tables.push({ name: table, label: `${this.#label}/${table}`, rows });
    }
    return tables;
  }

  close(): void {
    this.#pool.close();
  }

  /** SQL for a row. Only the name and the value decide a start, so any other column may be absent or unreadable. */
  async #columnsOf(table: string): Promise<string> {
    const { columns } = this.#options.system;
    const listed = await this.#select<'name'>(
      `SELECT column_name AS name FROM information_schema.columns WHERE table_schema = DATABASE()
      AND HEX(table_name) = '${Buffer.from(table).toString('hex').toUpperCase()}' AND privileges LIKE '%select%'`,
    );
    const readable = new Set<string | undefined>(listed.map(({ name }) => name.toLowerCase()));

    const missing = [columns.name, columns.value].find((column) => !readable.has(column));
    if (missing) {
      throw invalid(
        `${this.#label}/${table} has no column ${missing} that this user may read. Grant SELECT on it, or name ` +
          `a view with the columns ${columns.name} and ${columns.value} in --from-table.`,
      );
    }

    const parts = PARTS.map((part) => `${readable.has(columns[part]) ? columns[part] : 'NULL'} AS ${part}`);
    return `${parts.join(', ')}, HEX(WEIGHT_STRING(RTRIM(${columns.name}))) AS weight, COLLATION(${columns.name}) AS collation`;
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
