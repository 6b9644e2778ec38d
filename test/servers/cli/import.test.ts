import { readdirSync } from 'node:fs';
import { createServer } from 'node:net';
import { DatabaseSync } from '@photostructure/sqlite';
import { afterAll, beforeAll, expect, it, onTestFinished, vi } from 'vitest';
import { openMint } from '../../../src/index.js';
import { AS_SHIPPED, commandLine } from '../../harness/cli.js';
import { mySqlPrograms, startMySql } from '../../harness/mysql.js';
import { describeWith } from '../../harness/needs.js';

const COLUMNS = {
  leaf_alloc: (text) =>
    `biz_tag ${text} PRIMARY KEY, max_id BIGINT NOT NULL, step INT NOT NULL, description VARCHAR(256)`,
  tiny_id_info: (text) => `biz_type ${text} UNIQUE, max_id BIGINT NOT NULL, step INT, delta INT, remainder INT`,
  cosid: (text) => `name ${text} PRIMARY KEY, last_max_id BIGINT UNSIGNED`,
  sequence: (text) => `name ${text} PRIMARY KEY, value BIGINT`,
};

vi.setConfig({ testTimeout: 60_000 });

describeWith(mySqlPrograms, 'idmint import', () => {
  let server;
  beforeAll(async () => {
    server = await startMySql();
  }, 120_000);
  afterAll(() => server?.stop());

  /** A database with these tables and rows. Its URL is of a user who may only read. */
  async function old(tables, collation = 'utf8mb4_general_ci') {
    const owner = await server.newDatabase();
    for (const [table, rows] of Object.entries(tables)) {
      const columns = COLUMNS[table.replace(/\d+$/, '')](`VARCHAR(128) COLLATE ${collation}`);
      await server.query(`CREATE TABLE \`${table}\` (${columns}); INSERT INTO \`${table}\` VALUES ${rows}`, owner);
    }
    await server.query(`CREATE USER IF NOT EXISTS reader@'127.0.0.1' IDENTIFIED BY 'hunter2';
      GRANT SELECT ON ${new URL(owner).pathname.slice(1)}.* TO reader@'127.0.0.1'`);
    return owner.replace('idmint:secret', 'reader:hunter2');
  }

  function setUp(files = {}) {
    const cli = commandLine(files, AS_SHIPPED);
    async function run(args) {
      const result = await cli.run(`import ${args} --json --watch 0`);
      expect(result.stdout + result.stderr).not.toContain('hunter2');
      const keys = result.stdout ? JSON.parse(result.stdout).keys : [];
      return { ...result, keys: Object.fromEntries(keys.map((entry) => [entry.key, entry])) };
    }
    async function open(keys = {}) {
      const mint = await openMint({ initialize: true, store: `sqlite:${cli.folder}/idmint.db`, keys });
      onTestFinished(() => mint.close());
      return mint;
    }
    return { cli, open, run };
  }

  /** The first ID of every key that there is. */
  async function firstIds(mint) {
    const keys = await mint.keys.list();
    return Object.fromEntries(await Promise.all(keys.map(async ({ name }) => [name, await mint.next(name)])));
  }

  it('continues Leaf at max_id, with its steps and descriptions', async () => {
    const from = await old({ leaf_alloc: "('orders', 4001, 2000, '订单 <b>'), ('big', 9007199254740993, 10, NULL)" });
    const { run, open } = setUp();
    expect((await run(`leaf --from ${from}`)).status).toBe(0);
    const mint = await open();
    expect(await firstIds(mint)).toEqual({ orders: '4001', big: '9007199254740993' });
    expect(await mint.keys.get('orders')).toMatchObject({ start: '4001', step: 2000, description: '订单 <b>' });
    expect((await mint.keys.history('orders')).history).toMatchObject([{ action: 'create', to: { start: '4001' } }]);
  });

  it('continues Tinyid above the largest max_id of all its databases', async () => {
    const even = await old({ tiny_id_info: "('a', 9007199254740993, 0, 2, 0), ('b', 100, NULL, 2, 0)" });
    const odd = await old({ tiny_id_info: "('a', 5, NULL, 2, 1), ('b', 700, 50, 2, 1), ('half', 9, 5, 2, 1)" });
    const { run, open } = setUp();
    const { status, keys } = await run(`tinyid --from ${even} ${odd}`);
    expect([status, keys.a.step, keys.b.step, keys.b.note]).toEqual([0, 1000, 50, null]);
    expect(keys.half.note).toContain('Is a database missing');
    expect(await firstIds(await open())).toEqual({ a: '9007199254740994', b: '701', half: '10' });
  });

  it('continues CosId, and names the rows that it cannot while the rest go in', async () => {
    const from = await old({
      cosid: `('shop.orders', 9007199254740993), ('shop.bills@261225', 40), ('full', 9223372036854775807),
        ('unsigned', 18446744073709551615), ('a b\u001b', 1), ('null', NULL), ('last', 9223372036854775806)`,
    });
    const { run, open } = setUp();
    const { status, keys, stderr } = await run(`cosid --from ${from}`);
    expect(status).toBe(1);
    expect(stderr).toContain('5 of 7 name(s) cannot be imported: "a b\\u001b", "full", "null", "shop.bills@261225"');
    expect(keys.unsigned.start).toBe('18446744073709551616');
    expect(keys['shop.bills@261225'].note).toContain('template key');
    expect(await firstIds(await open())).toEqual({ 'shop.orders': '9007199254740994', last: '9223372036854775807' });
  });

  it('leaves a step for each striped table of every database', async () => {
    const one = await old({ sequence0: "('a', 9007199254740993)", sequence1: "('a', 1000), ('b', 3000)" });
    const two = await old({ sequence: "('a', 2000)" });
    const { run, open } = setUp();
    expect(await run(`sequence --from ${one}`)).toMatchObject({ status: 2, stderr: expect.stringMatching('--step') });
    const chosen = await run(`sequence --from ${one} --step 1000 --from-table sequence1 --dry-run`);
    expect(chosen.keys.a.start).toBe('2001');
    expect((await run(`sequence --from ${one} --from ${two} --step 1000`)).status).toBe(0);
    expect(await firstIds(await open())).toEqual({ a: '9007199254743994', b: '6001' });
  });

  it('refuses names that the old collation merges or that differ by case, and only those', async () => {
    const rows = (value, ...names) => ({ tiny_id_info: names.map((name) => `('${name}', ${value}, 1, 1, 0)`) });
    const one = await old(rows(10, 'Order', 'café', 'pad', 'fine'));
    const two = await old(rows(90, 'order', 'cafe', 'pad ', 'fine'));
    const exact = await old(rows(5, 'A', 'a', 'résumé', 'resume'), 'utf8mb4_bin');
    const { run, open } = setUp();
    const merged = await run(`tinyid --from ${one} ${two}`);
    expect([merged.status, merged.keys.café.start, merged.keys.pad.start]).toEqual([1, '91', '91']);
    expect((await run(`tinyid --from ${exact}`)).status).toBe(1);
    expect(await firstIds(await open())).toEqual({ fine: '91', résumé: '6', resume: '6' });
    const mixed = await run(`tinyid --dry-run --from ${one} ${await old(rows(1, 'cafe'), 'utf8mb4_bin')}`);
    expect(mixed.keys.cafe).toMatchObject({ action: 'refuse', start: '11' });
  });

  it('reads a table that has only names and values, and refuses one without them as bad input', async () => {
    const from = await old({ leaf_alloc: "('a', 100, 10, 'private')", tiny_id_info: "('b', 7, 5, 2, 0)" });
    const database = new URL(from).pathname.slice(1);
    await server.query(
      `ALTER TABLE tiny_id_info DROP step, DROP remainder, CHANGE max_id MAX_ID BIGINT;
      CREATE VIEW bare AS SELECT biz_tag, step FROM leaf_alloc;
      REVOKE SELECT ON ${database}.* FROM reader@'127.0.0.1';
      GRANT SELECT (biz_tag, max_id), INSERT (description) ON leaf_alloc TO reader@'127.0.0.1';
      GRANT SELECT ON tiny_id_info TO reader@'127.0.0.1'; GRANT SELECT ON bare TO reader@'127.0.0.1'`,
      from,
    );
    const { run, open } = setUp();
    expect((await run(`leaf --from ${from}`)).keys.a).toMatchObject({ action: 'create', step: 1000 });
    expect((await run(`tinyid --from ${from}`)).keys.b).toMatchObject({ action: 'create', note: null });
    expect(await firstIds(await open())).toEqual({ a: '100', b: '8' });
    const { status, stderr } = await run(`leaf --from ${from} --from-table bare`);
    expect([status, stderr]).toEqual([2, expect.stringMatching(/INVALID_ARGUMENT.*bare has no column max_id/)]);
  });

  it('gives a refused name another, above every row that goes to that key', async () => {
    const rows = "('{cosid}.order', 900), ('cosid.order', 40), ('a=b', 5), ('A', 10), ('a', 20), ('tenants', 1)";
    const from = await old({ cosid: rows }, 'utf8mb4_bin');
    const { run, open } = setUp({ 'idmint.yaml': 'keys: { tenants: { scoped: true } }' });
    const refused = Object.values((await run(`cosid --from ${from} --dry-run`)).keys).filter(({ note }) =>
      note?.includes('--rename'),
    );
    expect(refused.map(({ key }) => key)).toEqual(['A', 'a', 'a=b', 'tenants', '{cosid}.order']);

    const renames = '--rename {cosid}.order=cosid.order --rename a=b=ab --rename A=upper --rename tenants=t';
    const { status, keys } = await run(`cosid --from ${from} ${renames}`);
    expect([status, keys['cosid.order'].note]).toEqual([0, 'Renamed from "{cosid}.order".']);
    expect(await firstIds(await open())).toEqual({ 'cosid.order': '901', ab: '6', upper: '11', a: '21', t: '2' });
  });

  it('never renames two spellings of one old counter to two keys', async () => {
    const from = `${await old({ cosid: "('Order', 10)" })} ${await old({ cosid: "('order', 90)" })}`;
    const { run } = setUp();
    const apart = await run(`cosid --from ${from} --rename Order=other`);
    expect([apart.keys.other.action, apart.keys.order.action]).toEqual(['refuse', 'refuse']);
    const together = await run(`cosid --from ${from} --rename Order=order`);
    expect(Object.values(together.keys)).toMatchObject([{ key: 'order', action: 'create', start: '91' }]);
  });

  it('advances keys that exist, even past what a process holds, and never lowers or revives one', async () => {
    const names = ['low', 'high', 'ahead', 'flake', 'gone', 'CASED', 'small'];
    const from = await old({ leaf_alloc: names.map((name) => `('${name}', 500, 10, NULL)`) });
    const { run, open } = setUp();
    const others = { flake: { kind: 'snowflake' }, gone: {}, cased: {}, small: { max: 100 } };
    const mint = await open({ low: {}, high: { start: 9000 }, ahead: {}, ...others });
    await mint.keys.retire('gone');
    await mint.keys.advance('ahead', 70_000);
    const { status, keys } = await run(`leaf --from ${from}`);
    expect(status).toBe(1);
    expect(names.map((name) => keys[name].action).join()).toBe('advance,keep,advance,refuse,refuse,refuse,refuse');
    expect([keys.low.note, keys.ahead.note]).toEqual([expect.stringContaining('Both systems'), null]);
    expect(await mint.next('low')).toBe('500');
    expect([await mint.next('high'), await mint.next('ahead')]).toEqual(['9000', '70001']);
    expect((await mint.keys.get('gone')).retired).toBe(true);
  });

  it('can be run again, and then follows the source', async () => {
    const from = await old({ leaf_alloc: "('a', 100, 10, NULL), ('b', 100, 10, NULL)" });
    const { run, open } = setUp();
    await run(`leaf --from ${from}`);
    await server.query("UPDATE leaf_alloc SET max_id = 9007199254740993 WHERE biz_tag = 'a'", from);
    const { status, keys } = await run(`leaf --from ${from}`);
    expect([status, keys.a.action, keys.a.note, keys.b.action]).toEqual([0, 'advance', null, 'keep']);
    expect(await firstIds(await open())).toEqual({ a: '9007199254740993', b: '100' });
  });

  it('creates a configured key with the safe start and its configured fields', async () => {
    const from = await old({ leaf_alloc: "('a', 500, 10, NULL), ('b', 500, 10, NULL)" });
    const { run, open } = setUp({ 'idmint.yaml': 'keys: { a: { strict: true }, b: { start: 7 }, other: {} }' });
    const { status, keys } = await run(`leaf --from ${from}`);
    expect([status, keys.b.note]).toEqual([1, expect.stringContaining('the start 7')]);
    expect(await (await open()).keys.list()).toMatchObject([{ name: 'a', start: '500', strict: true }]);
  });

  it('prints a table and writes nothing in a dry run, not even a new store', async () => {
    const from = await old({ leaf_alloc: "('orders', 4001, 2000, NULL), ('users', 7, 5, NULL)" });
    const { cli, open } = setUp({ 'idmint.yaml': 'keys: [other]' });
    const dryRun = () => cli.output(`import leaf --from ${from} --dry-run --margin 1000`);
    const table = ['KEY     ACTION  START  STEP  NOTE', 'orders  create  5001   2000', 'users   create  1007   5', ''];
    expect((await dryRun()).split('\n')).toEqual(table);
    expect(readdirSync(cli.folder)).toEqual(['idmint.yaml']);
    await (await open(['orders'])).close();
    const db = new DatabaseSync(`${cli.folder}/idmint.db`);
    onTestFinished(() => db.close());
    // Every write raises a row's version.
    const rows = 'SELECT version FROM idmint_records UNION ALL SELECT version FROM idmint_counters_0';
    const version = () => db.prepare(`SELECT sum(version) AS total FROM (${rows})`).get().total;
    const before = version();
    expect(await dryRun()).toMatch(/orders +advance +5001/);
    expect(version()).toBe(before);
    await cli.output(`import leaf --from ${from} --watch 0`);
    expect(version()).not.toBe(before);
  });

  /** A Leaf table in which 'busy' is 100 higher at each of a connection's readings, from the one given on. */
  async function moving(fromReading) {
    const from = await old({ leaf_alloc: "('busy', 1000, 100, NULL), ('idle', 1000, 100, NULL)" });
    await server.query(
      `CREATE FUNCTION reading() RETURNS INT NO SQL RETURN @reading := COALESCE(@reading, 0) + 1;
      CREATE VIEW live AS SELECT biz_tag, step, description,
        max_id + IF(biz_tag = 'busy', 100 * GREATEST(0, reading() - ${fromReading - 1}), 0) AS max_id
        FROM leaf_alloc`,
      from,
    );
    return `${from} --from-table live`;
  }

  it('writes nothing if a counter moves beforehand', async () => {
    const { cli, run } = setUp();
    const { status, keys, stderr } = await run(`leaf --from ${await moving(2)}`);
    expect([status, keys.busy.note]).toEqual([1, expect.stringContaining('--margin')]);
    expect(stderr).toContain('Nothing was written');
    expect(readdirSync(cli.folder)).toEqual([]);
  });

  it('fails if a counter moves while the keys are written', async () => {
    const { status, keys } = await setUp().run(`leaf --from ${await moving(3)}`);
    expect([status, keys.idle.action, keys.busy.note]).toEqual([1, 'create', expect.stringContaining('It moved')]);
  });

  it('lets a counter move within the margin, and not past it', async () => {
    const from = await moving(2);
    const { run, open } = setUp();
    expect((await run(`leaf --from ${from} --margin 100`)).status).toBe(0);
    expect(await firstIds(await open())).toEqual({ busy: '1100', idle: '1100' });
    const { status, keys } = await setUp().run(`leaf --from ${from} --margin 99`);
    expect([status, keys.busy.note]).toEqual([1, expect.stringContaining('past the margin')]);
  });

  it('writes nothing unless every database can be read, and says why', async () => {
    const from = await old({ leaf_alloc: "('a', 1, 1, NULL)" });
    const silent = createServer((socket) => socket.on('error', () => {})).listen(0, '127.0.0.1');
    onTestFinished(() => void silent.close());
    const { cli, run } = setUp();
    const cases = [
      [await old({}), 'has no table leaf_alloc'],
      [`${from} --from-table leaf_alloc --from-table leaf_aloc`, 'No database has the table "leaf_aloc"'],
      [`${from} --rename b=c`, '--rename: no row has the name "b"'],
      [`${from} --rename a={b}`, '--rename: "{b}" is not a key name'],
      [`${from} --rename a`, 'is not OLD=NEW'],
      [`${from} --rename a=b --rename a=c`, 'renamed twice'],
      [from.replace('hunter2', 'hunter22'), 'Access denied'],
      [`${from}?ssl-mod=REQUIRED`, '--from: "ssl-mod" is not a URL option'],
      [from.replace('mysql', 'postgres'), '--from: give a URL like mysql://'],
    ];
    for (const [bad, message] of cases) {
      const { status, stderr } = await run(`leaf --from ${from} ${bad}`);
      expect([status > 0, stderr]).toEqual([true, expect.stringContaining(message)]);
    }
    expect(readdirSync(cli.folder)).toEqual([]);
    const hung = await setUp({ 'idmint.yaml': 'timeoutMs: 300' }).run(
      `leaf --from mysql://reader:hunter2@127.0.0.1:${silent.address().port}/leaf`,
    );
    expect([hung.status, hung.stderr]).toEqual([1, expect.stringContaining('did not answer within 300 ms')]);
  });
});
