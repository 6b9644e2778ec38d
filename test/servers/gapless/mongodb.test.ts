import { MongoClient, MongoServerError } from 'mongodb';
import { afterAll, beforeAll, expect, it, onTestFinished } from 'vitest';
import { gapless } from '../../../src/gapless/index.js';
import { startFleet } from '../../harness/gapless-fleet.js';
import { refusal } from '../../harness/gapless-registration.js';
import { OUTSIDE, oneTo, planJobs, SCOPES } from '../../harness/gapless-suite.js';
import { mongoPrograms, startMongo, startMongod } from '../../harness/mongodb.js';
import { describeWith } from '../../harness/needs.js';

const dialect = 'mongodb';
const RETIRED = { code: 'KEY_RETIRED' };
const isTransient = (error) => error instanceof MongoServerError && error.hasErrorLabel('TransientTransactionError');

describeWith(mongoPrograms, 'a gapless series on MongoDB', () => {
  let server;
  beforeAll(async () => {
    server = await startMongo();
  });
  afterAll(() => server?.stop());

  /** `commit` commits a refusal too, to show that it spent nothing. */
  async function setUp(options = {}, url = undefined) {
    url ??= await server.newDatabase();
    const client = await new MongoClient(url, options).connect();
    onTestFinished(() => client.close());
    const db = client.db();

    function begin() {
      const session = client.startSession();
      session.startTransaction();
      return { db, session };
    }
    function commit(work) {
      const tx = begin();
      return work(tx).finally(() => tx.session.commitTransaction());
    }
    const rows = () => db.collection('idmint_gapless').find().toArray();
    return { url, client, db, begin, commit, rows };
  }

  it('spends a number only if its transaction commits', async () => {
    const { db, begin, commit } = await setUp();
    const invoices = gapless('invoices', { dialect, pattern: 'INV/{date:FF-NN}/{seq:4}', yearStart: 4, scoped: true });
    const on = (date, scope = 'acme') => ({ scope, params: { date } });
    expect(await commit((tx) => invoices.next(tx, on('2026-12-31')))).toBe('INV/26-27/0001');

    const tx = begin();
    expect(await invoices.take(tx, 2, on('2027-03-31'))).toEqual(['INV/26-27/0002', 'INV/26-27/0003']);
    expect(await invoices.last(tx, on('2027-03-31'))).toBe('3');
    expect(await invoices.last({ db }, on('2027-03-31'))).toBe('1');
    expect(await invoices.peek({ db }, on('2027-03-31'))).toBe('INV/26-27/0002');
    await tx.session.abortTransaction();

    expect(await commit((tx) => invoices.next(tx, on('2027-03-31')))).toBe('INV/26-27/0002');
    expect(await commit((tx) => invoices.next(tx, on('2027-04-01')))).toBe('INV/27-28/0001');
    expect(await invoices.last({ db }, on('2027-03-31', 'other'))).toBe(null);
  });

  it('keeps any text of a caller as text, and compares it exactly', async () => {
    const { commit } = await setUp();
    const series = gapless('\u0958'.repeat(128), { dialect, pattern: '$a.{seq}', scoped: true });
    for (const expected of ['$a.1', '$a.2']) {
      for (const scope of ['kZ', 'Kz', 'kZ ', 'é', 'e\u0301', '$last_number', 'a.b', '#name', '😀'.repeat(128)]) {
        expect(await commit((tx) => series.next(tx, { scope }))).toBe(expected);
      }
    }
  });

  it.each([{}, { useBigInt64: true }, { promoteValues: false }])(
    'advances, never back, and counts exactly to its end, with the settings %o',
    async (settings) => {
      const { db, commit } = await setUp(settings);
      const series = gapless('n', { dialect, start: 0 });
      await commit((tx) => series.advance(tx, -1));
      expect(await series.last({ db })).toBe(null);
      expect(await commit((tx) => series.next(tx, { as: 'number' }))).toBe(0);

      await commit((tx) => series.advance(tx, Number.MAX_SAFE_INTEGER - 1));
      await commit((tx) => series.advance(tx, 5));
      const unsafe = commit((tx) => series.take(tx, 2, { as: 'number' }));
      await expect(unsafe).rejects.toMatchObject({ code: 'NOT_SAFE_INTEGER' });
      expect((await commit((tx) => series.take(tx, 3))).at(-1)).toBe('9007199254740993');

      await commit((tx) => series.advance(tx, 2n ** 63n - 2n));
      await expect(commit((tx) => series.take(tx, 2))).rejects.toMatchObject({ code: 'EXHAUSTED' });
      expect(await commit((tx) => series.next(tx, { as: 'bigint' }))).toBe(2n ** 63n - 1n);
      await expect(commit((tx) => series.next(tx))).rejects.toMatchObject({ code: 'EXHAUSTED' });
      expect(await series.last({ db })).toBe('9223372036854775807');
    },
  );

  it('refuses another definition or spelling in every call, and a new pattern that prints wrong numbers', async () => {
    const { db, commit, rows } = await setUp();
    await commit((tx) => gapless('n', { dialect, scoped: true }).next(tx, { scope: 'old' }));
    const before = await rows();

    const others = {
      'The pattern of': gapless('n', { dialect, scoped: true, pattern: 'A{seq}' }),
      'differs only by case': gapless('N', { dialect, scoped: true }),
    };
    for (const [words, series] of Object.entries(others)) {
      for (const which of [{ scope: 'old' }, { scope: 'new' }]) {
        const conflict = refusal('KEY_CONFLICT', words);
        await expect(commit((tx) => series.next(tx, which))).rejects.toEqual(conflict);
        await expect(commit((tx) => series.forget(tx, which))).rejects.toEqual(conflict);
        await expect(series.last({ db }, which)).rejects.toEqual(conflict);
      }
    }
    const misprint = gapless('m', { dialect, pattern: '{date:yyyymmdd}-{seq}' });
    await expect(commit((tx) => misprint.next(tx))).rejects.toEqual(refusal('INVALID_ARGUMENT', 'wrong numbers'));
    expect(await rows()).toEqual(before);
  });

  it("passes on a rival's conflict for the driver to retry, on an old counter, a new one and a new series", async () => {
    const { begin, commit } = await setUp();
    const series = gapless('n', { dialect, scoped: true });
    await commit((tx) => series.next(tx, { scope: 'old' }));

    const cases = [
      [series, 'old', series, 'old'],
      [series, 'new', series, 'new'],
      [gapless('m', { dialect, scoped: true }), 'a', gapless('m', { dialect, scoped: true, pattern: 'A{seq}' }), 'b'],
    ];
    for (const [first, scope, second, rivalScope] of cases) {
      const [holder, during, after] = [begin(), begin(), begin()];
      await series.last(after, { scope });
      await first.next(holder, { scope });
      await expect(second.next(during, { scope: rivalScope })).rejects.toSatisfy(isTransient);
      await holder.session.commitTransaction();
      await expect(second.next(after, { scope: rivalScope })).rejects.toSatisfy(isTransient);
    }
  });

  it('refuses a call with no open transaction, and writes nothing', async () => {
    const { client, db, begin, rows } = await setUp();
    const series = gapless('n', { dialect, scoped: true });
    const [committed, aborted] = [begin(), begin()];
    await committed.session.commitTransaction();
    await aborted.session.abortTransaction();

    for (const tx of [{ db }, { db, session: null }, { db, session: client.startSession() }, committed, aborted]) {
      await expect(series.next(tx, { scope: 'a' })).rejects.toMatchObject(OUTSIDE);
      await expect(series.advance(tx, 5, { scope: 'a' })).rejects.toMatchObject(OUTSIDE);
      await expect(series.forget(tx, { scope: 'a' })).rejects.toMatchObject(OUTSIDE);
    }
    for (const tx of [db, committed.session, { db: client }, { db, session: {} }, undefined]) {
      await expect(series.next(tx, { scope: 'a' })).rejects.toEqual(refusal('INVALID_ARGUMENT', '{ db, session }'));
    }
    expect(await rows()).toEqual([]);
  });

  it.each([false, true])(
    'writes nothing if the transaction ends while any command waits for a connection (another begins: %s)',
    async (beginsAgain) => {
      const { client, begin, commit, rows } = await setUp();
      const series = gapless('n', { dialect, scoped: true });
      await commit((tx) => series.next(tx, { scope: 'old' }));
      const before = await rows();

      const calls = [
        [1, (tx) => series.next(tx, { scope: 'old' })],
        [3, (tx) => series.next(tx, { scope: 'new' })],
        [4, (tx) => series.forget(tx, { scope: 'old' })],
      ];
      // The command is held where it waits when the pool is busy: after the call, and before it gets its transaction.
      const [{ pool }] = client.topology.s.servers.values();
      const { checkOut } = pool;
      for (const [commands, call] of calls) {
        for (const held of oneTo(commands)) {
          const { session, db } = begin();
          let sent = 0;
          pool.checkOut = async (...args) => {
            if (++sent === held) {
              await session.abortTransaction();
              if (beginsAgain) session.startTransaction();
            }
            return checkOut.apply(pool, args);
          };
          await expect(call({ db, session })).rejects.toMatchObject(OUTSIDE);
          // The driver may count the command that it never sent as the start of the next transaction.
          if (beginsAgain) await session.commitTransaction().catch((error) => expect(error).toSatisfy(isTransient));
          expect(await rows()).toEqual(before);
        }
      }
      expect(await commit((tx) => series.next(tx, { scope: 'old' }))).toBe('2');
    },
  );

  it('gives different numbers to calls that overlap, with one command each for a counter in use', async () => {
    const { client, commit } = await setUp({ monitorCommands: true });
    const series = gapless('n', { dialect });
    const overlap = () => commit((tx) => Promise.all(oneTo(20).map(() => series.next(tx, { as: 'number' }))));
    expect(await overlap()).toEqual(oneTo(20));

    const commands = [];
    client.on('commandStarted', ({ commandName }) => commands.push(commandName));
    expect(await overlap()).toEqual(oneTo(40).slice(20));
    expect(commands).toEqual([...Array(20).fill('findAndModify'), 'commitTransaction']);
  });

  it('forgets a scope or past periods for good, unless it is rolled back, and leaves no name', async () => {
    const { db, begin, commit, rows } = await setUp();
    const series = gapless('n', { dialect, pattern: '{date:yyyy}-{seq}', scoped: true });
    const neighbour = gapless('n0', { dialect, scoped: true });
    const on = (scope, year) => ({ scope, params: { date: `${year}-06-01` } });
    for (const scope of ['acme', 'other']) {
      for (const year of [2023, 2024]) await commit((tx) => series.next(tx, on(scope, year)));
    }
    await commit((tx) => neighbour.next(tx, { scope: 'other' }));

    const undone = begin();
    await series.forget(undone, { scope: 'other' });
    await undone.session.abortTransaction();
    expect(await commit((tx) => series.forget(tx, { scope: 'acme' }))).toEqual({ removedRows: 2 });
    expect(await commit((tx) => series.forget(tx, { before: '2024-01-01' }))).toEqual({ removedRows: 1 });
    expect(await commit((tx) => series.forget(tx, { before: '2020-01-01' }))).toEqual({ removedRows: 0 });

    for (const which of [on('acme', 2024), on('acme', 2026), on('other', 2023), on('third', 2022)]) {
      await expect(commit((tx) => series.next(tx, which))).rejects.toMatchObject(RETIRED);
      await expect(commit((tx) => series.advance(tx, 9, which))).rejects.toMatchObject(RETIRED);
      await expect(series.last({ db }, which)).rejects.toMatchObject(RETIRED);
    }
    expect(await commit((tx) => series.next(tx, on('other', 2024)))).toBe('2024-2');
    expect(await commit((tx) => neighbour.next(tx, { scope: 'other' }))).toBe('2');
    expect(JSON.stringify(await rows())).not.toContain('acme');
  });

  it('forgets more counters than a page holds', async () => {
    const { db, commit } = await setUp();
    const series = gapless('n', { dialect, pattern: '{shop}-{seq}', scoped: true });
    await commit((tx) => series.next(tx, { scope: 'a', params: { shop: 'x' } }));
    const table = db.collection('idmint_gapless');
    const counter = await table.findOne({ _id: 'n /x/a' });
    await table.insertMany(oneTo(2500).map((shop) => ({ ...counter, _id: `n /${shop}/${shop % 2 ? 'a' : 'b'}` })));

    expect(await commit((tx) => series.forget(tx, { scope: 'a' }))).toEqual({ removedRows: 1251 });
    expect(await table.countDocuments({ _id: /^n \// })).toBe(1250);
  });

  it.each(['old', 'new'])(
    'never commits both a forget and a call that it cannot see, on a counter that is %s',
    async (scope) => {
      const series = gapless('n', { dialect, scoped: true });
      const next = (tx) => series.next(tx, { scope });
      const forget = (tx) => series.forget(tx, { scope });

      for (const [first, second] of [
        [next, forget],
        [forget, next],
      ]) {
        const { begin, commit } = await setUp();
        await commit((tx) => series.next(tx, { scope: 'old' }));
        const [holder, during, after] = [begin(), begin(), begin()];
        await series.last(after, { scope });

        await first(holder);
        await expect(second(during)).rejects.toSatisfy(isTransient);
        await holder.session.commitTransaction();
        await expect(second(after)).rejects.toSatisfy(isTransient);
      }
    },
  );

  it.each(['drop', 'deleteMany'])('does not start over after a %s of its collection, until told to', async (loss) => {
    const { db, commit } = await setUp();
    const series = gapless('n', { dialect, scoped: true });
    const which = { scope: 'a' };
    await commit((tx) => series.next(tx, which));
    await db.collection('idmint_gapless')[loss]();
    expect(await commit((tx) => gapless('other', { dialect }).next(tx))).toBe('1');

    const lost = refusal('INVALID_ARGUMENT', 'idmint_gapless has lost it');
    await expect(commit((tx) => series.next(tx, which))).rejects.toEqual(lost);
    await expect(commit((tx) => series.advance(tx, 5, { scope: 'b' }))).rejects.toEqual(lost);
    await expect(commit((tx) => series.forget(tx, which))).rejects.toEqual(lost);
    await expect(series.peek({ db }, which)).rejects.toEqual(lost);

    await db.collection('idmint_gapless_started').deleteOne({ _id: 'n' });
    await commit((tx) => series.advance(tx, 1, which));
    expect(await commit((tx) => series.next(tx, which))).toBe('2');
  });

  it('says how to give a standalone server transactions', async () => {
    const alone = await startMongod();
    onTestFinished(() => alone.stop());
    const { begin } = await setUp({}, `mongodb://127.0.0.1:${alone.port}/shop`);
    await expect(gapless('n', { dialect }).next(begin())).rejects.toEqual(refusal('INVALID_ARGUMENT', 'rs.initiate()'));
  });

  it('leaves exactly 1 to n in every scope, from 16 processes with aborts and SIGKILL', async () => {
    // The server holds a killed process's counter until it gives up on the transaction, by default after a minute.
    await server.command({ setParameter: 1, transactionLifetimeLimitSeconds: 2 });
    onTestFinished(() => server.command({ setParameter: 1, transactionLifetimeLimitSeconds: 60 }));
    const { url, client, db } = await setUp();
    const fleet = await startFleet(url, dialect, 16);
    onTestFinished(fleet.stop);
    const jobs = ['snapshot', 'local'].flatMap(planJobs);
    await fleet.run(jobs);

    const series = gapless('n', { dialect, scoped: true });
    for (const scope of SCOPES) {
      const take = (session) => series.next({ db, session }, { scope, as: 'number' });
      const last = (await client.withSession((session) => session.withTransaction(take))) - 1;
      const saved = await db.collection('documents').find({ scope }).sort({ number: 1 }).toArray();
      expect(saved.map(({ number }) => number)).toEqual(oneTo(last));
      expect(last).toBeGreaterThanOrEqual(jobs.filter((job) => job.scope === scope && job.ending === 'commit').length);
    }
  });
});
