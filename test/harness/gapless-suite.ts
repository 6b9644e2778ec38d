// What a gapless series must do on every database.
import fc from 'fast-check';
import { expect, it, onTestFinished, vi } from 'vitest';
import { gapless, gaplessTable, MintError } from '../../src/gapless/index.js';
import { connectTo } from './gapless-drivers.mjs';
import { startFleet } from './gapless-fleet.js';

export const LEVELS = {
  postgres: ['READ COMMITTED', 'REPEATABLE READ', 'SERIALIZABLE'],
  mysql: ['READ UNCOMMITTED', 'READ COMMITTED', 'REPEATABLE READ', 'SERIALIZABLE'],
  sqlite: ['DEFERRED', 'IMMEDIATE'],
};

export const OUTSIDE = { code: 'INVALID_ARGUMENT', message: expect.stringContaining('needs an open transaction') };
export const oneTo = (count) => Array.from({ length: count }, (_, i) => i + 1);

/** A connection that ends with the test. `commit` runs a function in a transaction. */
export async function open(url) {
  const db = await connectTo(url);
  onTestFinished(db.end);
  async function commit(work) {
    await db.begin();
    // A refusal is committed too, to show that it spent nothing.
    return work(db.connection).finally(() => db.rows('COMMIT'));
  }
  return { ...db, commit };
}

/** A connection to a new database that has the table. */
export async function setUp(dialect, newUrl) {
  const url = await newUrl();
  const db = await open(url);
  await db.rows(gaplessTable(dialect));
  return { ...db, url };
}

/** Watches a pg client, or the prototype of all. Returns a function that gives the most statements it had at once. */
export function watchStatements(client) {
  const { query } = client;
  let running = 0;
  let most = 0;
  const spy = vi.spyOn(client, 'query').mockImplementation(function (...args) {
    most = Math.max(most, ++running);
    const callback = args.at(-1);
    if (typeof callback !== 'function') return query.apply(this, args).finally(() => running--);
    return query.call(this, ...args.slice(0, -1), (...results) => {
      running--;
      callback(...results);
    });
  });
  onTestFinished(() => spy.mockRestore());
  return () => most;
}

export function gaplessSuite(dialect, newUrl) {
  it('peeks at the next number, with no transaction, and past one that holds the counter', async () => {
    const db = await setUp(dialect, newUrl);
    const { connection } = await open(db.url);
    const series = gapless('lots', { dialect, pattern: '{date:yyDDD}-{seq:1}', start: 8, scoped: true });
    const on = (scope) => ({ scope, params: { date: '2027-02-19' } });
    expect([await series.peek(connection, on(42)), await series.last(connection, on(42))]).toEqual(['27050-8', null]);
    expect(await db.commit((tx) => series.next(tx, on('42')))).toBe('27050-8');

    await db.begin();
    await series.next(db.connection, on(42n));
    expect(await series.peek(connection, on(42))).toBe('27050-9');
    await db.rows('COMMIT');
    await expect(series.peek(connection, on(42))).rejects.toMatchObject({ code: 'EXHAUSTED' });
    await expect(series.peek(connection, on(4.2))).rejects.toMatchObject({ code: 'INVALID_ARGUMENT' });
    expect(await gapless('plain', { dialect, start: 0 }).peek(connection, { as: 'number' })).toBe(0);
  });

  it('spends a number only if its transaction commits', async () => {
    const { connection, begin, rows, commit } = await setUp(dialect, newUrl);
    const invoices = gapless('invoices', { dialect, pattern: 'INV/{date:FF-NN}/{seq:4}', yearStart: 4, scoped: true });
    const on = (date, scope = 'acme') => ({ scope, params: { date } });
    expect(await commit((tx) => invoices.next(tx, on('2026-12-31')))).toBe('INV/26-27/0001');

    await begin();
    expect(await invoices.take(connection, 2, on('2027-03-31'))).toEqual(['INV/26-27/0002', 'INV/26-27/0003']);
    await rows('ROLLBACK');

    await begin();
    await rows('SAVEPOINT draft');
    await invoices.next(connection, on('2027-03-31'));
    await invoices.next(connection, on('2027-04-01'));
    await rows('ROLLBACK TO SAVEPOINT draft');
    expect(await invoices.next(connection, on('2027-03-31'))).toBe('INV/26-27/0002');
    expect(await invoices.next(connection, on('2027-04-01'))).toBe('INV/27-28/0001');
    expect(await invoices.next(connection, on('2027-03-31', 'other'))).toBe('INV/26-27/0001');
    await rows('RELEASE SAVEPOINT draft');
    await rows('COMMIT');
    expect([
      await invoices.last(connection, on('2027-01-01')),
      await invoices.last(connection, on('2025-01-01')),
    ]).toEqual(['2', null]);
  });

  it('keeps any text of a caller as text, and compares it exactly', async () => {
    const { commit, rows } = await setUp(dialect, newUrl);
    if (dialect === 'mysql') await rows("SET NAMES latin1, sql_mode = 'ANSI,NO_BACKSLASH_ESCAPES'");
    // No letter is stored in more bytes than this one, which NFC splits in two.
    const series = gapless('\u0958'.repeat(128), { dialect, pattern: "'\\?$1:a Τ{seq}", scoped: true });
    const scopes = ['kZ', 'Kz', 'kZ ', 'é', 'e\u0301', 'e', '/', "'); DROP TABLE x; --", '\\', '?', '😀'.repeat(128)];
    for (const expected of [1, 2]) {
      for (const scope of scopes)
        expect(await commit((tx) => series.next(tx, { scope }))).toBe(`'\\?$1:a Τ${expected}`);
    }
  });

  it('advances, never back, and counts exactly to its end, where it refuses and spends nothing', async () => {
    const { connection, commit } = await setUp(dialect, newUrl);
    const series = gapless('n', { dialect, start: 0 });
    await commit((tx) => series.advance(tx, -1));
    expect(await series.last(connection)).toBe(null);
    expect(await commit((tx) => series.next(tx, { as: 'number' }))).toBe(0);

    await commit((tx) => series.advance(tx, Number.MAX_SAFE_INTEGER - 1));
    await commit((tx) => series.advance(tx, 5));
    await expect(commit((tx) => series.take(tx, 2, { as: 'number' }))).rejects.toMatchObject({
      code: 'NOT_SAFE_INTEGER',
    });
    expect(await commit((tx) => series.take(tx, 3))).toEqual([
      '9007199254740991',
      '9007199254740992',
      '9007199254740993',
    ]);

    await commit((tx) => series.advance(tx, 2n ** 63n - 2n));
    await expect(commit((tx) => series.take(tx, 2))).rejects.toMatchObject({ code: 'EXHAUSTED' });
    expect(await commit((tx) => series.next(tx, { as: 'bigint' }))).toBe(2n ** 63n - 1n);
    await expect(commit((tx) => series.next(tx))).rejects.toMatchObject({ code: 'EXHAUSTED' });
    expect(await series.last(connection)).toBe('9223372036854775807');

    const moved = gapless('moved', { dialect });
    await commit((tx) => moved.advance(tx, 41));
    expect(await commit((tx) => moved.next(tx))).toBe('42');
  });

  it('refuses another definition under a name in use, in an old counter or a new one', async () => {
    const { connection, commit } = await setUp(dialect, newUrl);
    const first = { dialect, pattern: '{date:yyyyMM}-{seq}', reset: 'year' };
    const on = (date) => ({ params: { date } });
    await commit((tx) => gapless('n', first).next(tx, on('2026-05-01')));

    const others = [
      { pattern: '{date:yyyyMM}/{seq}' },
      { timeZone: 'Asia/Tokyo' },
      { reset: 'month' },
      { yearStart: 4 },
      { scoped: true },
    ];
    for (const other of others) {
      const conflict = { code: 'KEY_CONFLICT', message: expect.stringContaining(`The ${Object.keys(other)} of`) };
      const series = gapless('n', { ...first, ...other });
      for (const date of ['2026-05-01', '2030-05-01']) {
        const options = { ...on(date), scope: other.scoped && 'a' };
        await expect(commit((tx) => series.next(tx, options))).rejects.toMatchObject(conflict);
        await expect(series.last(connection, options)).rejects.toMatchObject(conflict);
      }
    }
    const same = gapless('n', { ...first, timeZone: 'UTC', yearStart: 1, scoped: false, start: 7 });
    expect(await commit((tx) => same.next(tx, on('2026-05-01')))).toBe('202605-2');
    expect(await commit((tx) => same.next(tx, on('2030-05-01')))).toBe('203005-7');
  });

  it('refuses a call outside a transaction, and leaves no row', async () => {
    const { connection, commit, rows } = await setUp(dialect, newUrl);
    const series = gapless('n', { dialect });
    await expect(series.next(connection)).rejects.toMatchObject(OUTSIDE);
    expect(await rows('SELECT * FROM idmint_gapless')).toEqual([]);

    await commit((tx) => series.next(tx));
    await expect(series.take(connection, 2)).rejects.toMatchObject(OUTSIDE);
    await expect(series.advance(connection, 9)).rejects.toMatchObject(OUTSIDE);
    expect(await commit((tx) => series.next(tx))).toBe('2');
    expect(await rows('SELECT * FROM idmint_gapless')).toHaveLength(3);
  });

  it('sends a fixed number of statements for a counter in use', async () => {
    const { commit, rows } = await setUp(dialect, newUrl);
    const series = gapless('n', { dialect });
    // On MySQL the first call creates the counter, and the second sees it.
    for (const _ of oneTo(2)) await commit((tx) => series.next(tx));
    const query = vi.fn(rows);
    expect(await commit(() => series.next(query))).toBe('3');
    expect(query).toHaveBeenCalledTimes({ postgres: 3, mysql: 7, sqlite: 4 }[dialect]);
  });

  it('says to restore a missing table, and gives the SQL for a first one', async () => {
    const { connection, commit } = await open(await newUrl());
    const series = gapless('n', { dialect });
    const missing = { code: 'INVALID_ARGUMENT', message: expect.stringContaining(gaplessTable(dialect)) };
    await expect(commit((tx) => series.next(tx))).rejects.toMatchObject(missing);

    const error = await series.last(connection).catch((reason) => reason);
    expect(error).toMatchObject(missing);
    expect(error.message).toContain(error.cause.message);
    expect(error.message).toMatch(/a new table would repeat.*restore the table.*Only if none has, create it/);
  });

  it('passes on the error for another missing table', async () => {
    const { commit, rows } = await setUp(dialect, newUrl);
    const call = commit(() => gapless('n', { dialect }).next(() => rows('SELECT * FROM audit_log')));
    await expect(call).rejects.toSatisfy((error) => !(error instanceof MintError) && /audit_log/.test(error.message));
  });

  it('takes no reply for a number that it did not select itself', async () => {
    const { commit, rows } = await setUp(dialect, newUrl);
    const series = gapless('n', { dialect });
    await commit((tx) => series.next(tx));
    const cycle = {};
    cycle.itself = cycle;

    const noRows = { code: 'INVALID_ARGUMENT', message: expect.stringContaining('gave no rows') };
    for (const reply of [{ changes: 1, lastInsertRowid: 7 }, [{ affectedRows: 1 }], 1, true, cycle, undefined]) {
      const run = (sql) => rows(sql).then(() => reply);
      await expect(commit(() => series.next(run))).rejects.toMatchObject(noRows);
      await expect(series.last(run)).rejects.toMatchObject(noRows);
    }
    expect(await commit((tx) => series.next(tx))).toBe('2');
    expect(await rows('SELECT * FROM idmint_gapless')).toHaveLength(3);
  });

  it('gives different numbers to calls that overlap on one transaction, each through a function of its own', async () => {
    const { commit, rows } = await setUp(dialect, newUrl);
    async function call(i) {
      for (let wait = 0; wait < i; wait++) await rows('SELECT 1');
      return gapless(`n${i % 2}`, { dialect }).next((sql) => rows(sql), { as: 'number' });
    }
    const numbers = await commit(() => Promise.all([0, 0, 0, 0, ...oneTo(36)].map(call)));
    expect(numbers.toSorted((a, b) => a - b)).toEqual([...oneTo(18), ...oneTo(22)].sort((a, b) => a - b));
  });

  const endings = ['ROLLBACK', 'ROLLBACK; BEGIN', 'ROLLBACK TO SAVEPOINT draft'];
  it.each(endings.flatMap((ending) => (dialect === 'mysql' ? [false, true] : [false]).map((seen) => [ending, seen])))(
    'spends nothing when %s comes between any two of its statements (seen before: %s)',
    async (ending, isSeen) => {
      const { begin, rows, commit } = await setUp(dialect, newUrl);
      const series = gapless('n', { dialect, scoped: true });
      await commit((tx) => series.next(tx, { scope: 'old' }));

      /** Calls at once on an old counter, a new one and a new series, undone just before one of their statements. */
      async function interrupt(statement) {
        // On MySQL, a call on a counter that its session has just seen sends fewer statements.
        if (isSeen) await commit((tx) => series.advance(tx, 0, { scope: 'old' }));
        let sent = 0;
        async function query(sql) {
          const statements = ++sent === statement ? [...ending.split('; '), sql] : [sql];
          return (await Promise.all(statements.map(rows))).at(-1);
        }
        await begin();
        await rows('SAVEPOINT draft');
        const results = await Promise.allSettled([
          series.next(query, { scope: 'old' }),
          series.next(query, { scope: 'new' }),
          gapless(`fresh${statement}`, { dialect }).next(query),
        ]);
        if (sent < statement) await rows('ROLLBACK');
        else if (ending !== 'ROLLBACK') await rows('COMMIT');
        return { interrupted: sent >= statement, refusals: results.flatMap(({ reason }) => reason ?? []) };
      }

      // The first statement of each call tells which transaction it is in.
      for (let statement = 4; ; statement++) {
        const { interrupted, refusals } = await interrupt(statement);
        const [{ spent, orphans }] = await rows(`SELECT sum(last_number) AS spent,
          count(DISTINCT series) - count(CASE WHEN length(counter) = 0 THEN 1 END) AS orphans FROM idmint_gapless`);
        expect({ statement, spent: +spent, orphans: +orphans }).toEqual({ statement, spent: 1, orphans: 0 });
        if (!interrupted) return expect(refusals).toEqual([]);
        expect(refusals.length).toBeGreaterThan(0);
        for (const refusal of refusals) expect(refusal).toMatchObject(OUTSIDE);
      }
    },
  );

  it('serves the next transaction of a connection while calls of one that rolled back are still under way', async () => {
    const { connection, begin, rows, commit } = await setUp(dialect, newUrl);
    const series = gapless('n', { dialect });
    for (const turn of oneTo(16)) {
      await begin();
      const abandoned = Promise.allSettled([series.next(connection), series.next(connection)]);
      for (let wait = 1; wait < turn; wait++) await rows('SELECT 1');
      await rows('ROLLBACK');
      expect(await commit((tx) => series.next(tx, { as: 'number' }))).toBe(turn);
      await abandoned;
    }
  });

  it('leaves exactly 1 to n in every scope, from 16 processes with rollbacks and SIGKILL, at each isolation level', async () => {
    const { url, rows, commit } = await setUp(dialect, newUrl);
    await rows('CREATE TABLE documents (level VARCHAR(20), scope VARCHAR(20), number INT)');
    const fleet = await startFleet(url, dialect, 16);
    onTestFinished(fleet.stop);

    for (const [seed, level] of LEVELS[dialect].entries()) {
      const jobs = planJobs(level, seed);
      // Until a series has committed, transactions that race to start it may deadlock on MySQL.
      await fleet.run([{ ...jobs[0], ending: 'commit' }]);
      await fleet.run(jobs);

      const series = gapless(level.replace(' ', '_'), { dialect, scoped: true });
      for (const scope of SCOPES) {
        // This waits for the commit of a process that was killed after sending it.
        const last = (await commit((tx) => series.next(tx, { scope, as: 'number' }))) - 1;
        const saved = await rows(
          `SELECT number FROM documents WHERE level = '${level}' AND scope = '${scope}' ORDER BY 1`,
        );
        const committed = jobs.filter((job) => job.scope === scope && ['commit', 'savepoint'].includes(job.ending));
        expect(saved.map(({ number }) => number)).toEqual(oneTo(last));
        expect(last).toBeGreaterThanOrEqual(committed.length);
      }
    }
  });
}

export const SCOPES = ['a', 'b', 'c', 'd'];

/** Two of the transactions end in SIGKILL: one with a number in hand, and one at any moment. */
export function planJobs(level, seed) {
  const job = fc.record({
    scope: fc.constantFrom(...SCOPES),
    count: fc.constantFrom(1, 1, 3),
    ending: fc.constantFrom('commit', 'commit', 'savepoint', 'rollback', 'rollback'),
    afterMs: fc.nat(30),
  });
  const jobs = fc.sample(job, { seed, numRuns: 120 });
  const deaths = { 20: 'die', 60: 'killed' };
  return jobs.map((job, i) => ({ ...job, level, ending: deaths[i] ?? job.ending }));
}
