import { expect, it, vi } from 'vitest';
import { gapless } from '../../../src/gapless/index.js';
import { numbered } from '../../../src/mongoose/index.js';
import { OUTSIDE, oneTo } from '../../harness/gapless-suite.js';
import { mongoPrograms } from '../../harness/mongodb.js';
import { describeWith } from '../../harness/needs.js';
import { asCopy, refusal, stored, useShops } from './shop.js';

const series = gapless('invoices', { dialect: 'mongodb' });
const GUARDED = { number: { type: Number, required: true, immutable: true } };

/** Each makes what it writes once, and gives a function that writes it in a session. */
const WRITES = {
  save:
    (Invoice, fields, invoice = new Invoice(fields)) =>
    (session) =>
      invoice.save({ session }),
  create: (Invoice, fields) => (session) => Invoice.create([fields], { session }),
  bulkSave:
    (Invoice, fields, list = [new Invoice(fields)]) =>
    (session) =>
      Invoice.bulkSave(list, { session }),
  'insertMany of objects':
    (Invoice, fields, list = [fields]) =>
    (session) =>
      Invoice.insertMany(list, { session }),
  'insertMany of documents': (Invoice, fields) => WRITES['insertMany of objects'](Invoice, new Invoice(fields)),
  'lean insertMany':
    (Invoice, fields, list = [fields]) =>
    (session) =>
      Invoice.insertMany(list, { session, lean: true }),
  'bulkWrite of objects':
    (Invoice, document, list = [{ insertOne: { document } }]) =>
    (session) =>
      Invoice.bulkWrite(list, { session }),
  'bulkWrite of documents': (Invoice, fields) => WRITES['bulkWrite of objects'](Invoice, new Invoice(fields)),
  'bulkWrite of the connection':
    (Invoice, document, list = [{ model: Invoice.modelName, name: 'insertOne', document }]) =>
    (session) =>
      Invoice.db.bulkWrite(list, { session }),
};

describeWith(mongoPrograms, 'the Mongoose plugin with a gapless series', () => {
  const openShop = useShops();

  async function setUp(settings = {}, query = '') {
    const shop = await openShop(settings, query);
    await shop.connection.createCollection('idmint_gapless');
    const Invoice = await shop.define({ series }, GUARDED);
    const commit = (work) => shop.connection.transaction(work);
    const add = (name) => commit((session) => Invoice.create([{ name }], { session }));

    function failNextCommit() {
      const data = { failCommands: ['commitTransaction'], errorCode: 112, errorLabels: ['TransientTransactionError'] };
      return shop.server.command({ configureFailPoint: 'failCommand', mode: { times: 1 }, data });
    }
    return { ...shop, Invoice, commit, add, failNextCommit };
  }

  it.each(Object.keys(WRITES))('takes the number again when a retry repeats a %s', async (way) => {
    const { connection, Invoice, commit, add, failNextCommit } = await setUp();
    const write = WRITES[way](Invoice, { name: 'b' });

    let attempts = 0;
    await failNextCommit();
    await commit(async (session) => {
      // A rival commits the number that the first attempt had.
      if (++attempts === 2) {
        await session.client.db('admin').command({ killSessions: [session.id] });
        await add('a');
      }
      await write(session);
    });
    expect(attempts).toBe(2);
    expect(await stored(Invoice)).toEqual([1, 2]);
    expect(await series.last({ db: connection.db })).toBe('2');
  });

  it.each(Object.keys(WRITES))('refuses a %s outside a transaction, unless its number is set', async (way) => {
    const { connection, Invoice } = await setUp();
    for (const session of [undefined, await connection.startSession()]) {
      await expect(WRITES[way](Invoice, { name: 'a' })(session)).rejects.toMatchObject(OUTSIDE);
    }
    await WRITES[way](Invoice, { name: 'b', number: 9 })(undefined);
    expect(await stored(Invoice)).toEqual([9]);
  });

  const hooked = Object.keys(WRITES).filter((way) => way !== 'bulkWrite of the connection');
  it.each(hooked)('refuses a %s whose transaction ends once it has its number', async (way) => {
    const { odm, connection, compile } = await setUp();
    const session = await connection.startSession();
    const schema = new odm.Schema({ name: String, number: Number }).plugin(numbered, { path: 'number', series });
    let aborts = 1;
    for (const hook of way === 'bulkSave' ? ['bulkWrite'] : ['save', 'insertMany', 'bulkWrite']) {
      schema.pre(hook, async () => {
        if (aborts-- > 0) await session.abortTransaction();
      });
    }
    const Bill = await compile(schema);
    const write = WRITES[way](Bill, { name: 'a' });

    session.startTransaction();
    await expect(write(session)).rejects.toMatchObject(OUTSIDE);
    expect(await stored(Bill)).toEqual([]);

    await session.withTransaction(write);
    expect([await stored(Bill), await series.last({ db: connection.db })]).toEqual([[1], '1']);
  });

  it.each(Object.keys(WRITES))('refuses a %s whose transaction ends while it waits for a connection', async (way) => {
    const { connection, Invoice, add } = await setUp();
    await add('a');
    const session = await connection.startSession();

    // The pool is made slow for the second command, which is the insert.
    const [{ pool }] = connection.getClient().topology.s.servers.values();
    const checkOut = pool.checkOut.bind(pool);
    let commands = 0;
    vi.spyOn(pool, 'checkOut').mockImplementation(async (options) => {
      if (++commands === 2) await session.abortTransaction();
      return checkOut(options);
    });

    session.startTransaction();
    const outcome = await WRITES[way](Invoice, { name: 'b' })(session).catch((error) => error);
    await add('c');
    expect(await stored(Invoice)).toEqual([1, 2]);
    expect(outcome).toMatchObject(OUTSIDE);
  });

  it.each(['save', 'bulkSave'])('takes the number again for a %s in a retry that Mongoose misses', async (way) => {
    const { odm, connection, Invoice, commit, add } = await setUp({ transactionAsyncLocalStorage: true });
    const { MongoError } = odm.mongo;
    const withTransaction = (work) => connection.getClient().withSession((session) => session.withTransaction(work));
    const retries = { b: withTransaction, d: (work) => commit(() => work()) };

    for (const [name, run] of Object.entries(retries)) {
      const invoice = new Invoice({ name });
      let attempts = 0;
      await run(async (session) => {
        if (++attempts === 2) await add(name === 'b' ? 'a' : 'c');
        const options = session && { session };
        await (way === 'save' ? invoice.save(options) : Invoice.bulkSave([invoice], options));
        if (attempts === 2) return;

        const conflict = new MongoError('conflict');
        conflict.addErrorLabel('TransientTransactionError');
        throw conflict;
      });
    }
    expect(await stored(Invoice)).toEqual([1, 2, 3, 4]);
  });

  it('refuses a bulkSave that would skip a document whose commit failed', async () => {
    const { connection, Invoice, commit, add, failNextCommit } = await setUp();
    const [saved] = await add('a');
    const invoices = [saved, new Invoice({ name: 'b' })];

    await failNextCommit();
    const retried = connection
      .getClient()
      .withSession((session) => session.withTransaction(() => Invoice.bulkSave(invoices, { session })));
    await expect(retried).rejects.toEqual(refusal('never committed'));

    await commit((session) => Invoice.bulkSave([saved.set({ name: 'c' })], { session }));
    expect(await stored(Invoice, 'name')).toEqual(['c']);
  });

  it('keeps one number when the reply to a commit is lost', async () => {
    const { server, Invoice, commit, add } = await setUp();
    const invoice = new Invoice({ name: 'a' });
    const data = { failCommands: ['commitTransaction'], writeConcernError: { code: 64, errmsg: 'timed out' } };
    await server.command({ configureFailPoint: 'failCommand', mode: { times: 2 }, data });

    await commit((session) => invoice.save({ session }));
    await commit((session) => invoice.save({ session }));
    await add('b');
    expect(await stored(Invoice)).toEqual([1, 2]);
  });

  it('gives a copy a number of its own, and a clone no rolled-back one', async () => {
    const { Invoice, commit, add } = await setUp();
    const invoice = new Invoice({ name: 'b' });
    const aborted = commit(async (session) => {
      await invoice.save({ session });
      throw new Error('no stock');
    });
    await expect(aborted).rejects.toThrow('no stock');
    await add('a');

    const clone = invoice.$clone();
    await commit(async (session) => {
      await clone.save({ session });
      await asCopy(clone, 'c').save({ session });
      await asCopy(await Invoice.findOne({ name: 'a' }).session(session), 'd').save({ session });
    });
    expect(await stored(Invoice)).toEqual([1, 2, 3, 4]);
  });

  it.each(['insertMany of documents', 'bulkWrite of documents'])(
    'takes again a number that a later hook of %s rewrote',
    async (way) => {
      const { odm, compile, commit } = await setUp();
      const schema = new odm.Schema({ name: String, number: String }).plugin(numbered, { path: 'number', series });
      schema.pre(['insertMany', 'bulkWrite'], async (first, second) => {
        for (const item of [first, second].find(Array.isArray)) {
          const bill = item.insertOne?.document ?? item;
          bill.number = bill.number.padStart(3, '0');
        }
      });
      const Bill = await compile(schema);

      const write = WRITES[way](Bill, { name: 'b' });
      const aborted = commit((session) => write(session).then(() => Promise.reject(new Error('no stock'))));
      await expect(aborted).rejects.toThrow('no stock');
      await commit(WRITES[way](Bill, { name: 'a' }));
      await commit(write);
      expect(await stored(Bill)).toEqual(['001', '002']);
    },
  );

  it.each(['w=1&readConcernLevel=available', 'w=majority&readConcernLevel=snapshot', 'readPreference=nearest'])(
    'counts with %s in the URL',
    async (query) => {
      const { connection, Invoice } = await setUp({}, `&${query}`);
      const options = query.includes('available') ? { readConcern: { level: 'local' } } : {};
      const add = () => connection.transaction((session) => Invoice.create([{ name: 'a' }], { session }), options);
      await Promise.all(oneTo(4).map(add));
      expect((await stored(Invoice)).sort()).toEqual(oneTo(4));
    },
  );

  it('leaves exactly 1 to n when saves overlap on each of several sessions', async () => {
    const { Invoice, commit } = await setUp();
    const saveThree = (session) => Promise.all(oneTo(3).map(() => new Invoice({ name: 'a' }).save({ session })));
    await Promise.all(oneTo(3).map(() => commit(saveThree)));
    expect((await stored(Invoice)).sort()).toEqual(oneTo(9));
  });

  it('leaves exactly 1 to n when every way to write contends, under both kinds of retry', async () => {
    const { connection, Invoice, commit } = await setUp();
    const withTransaction = (work) => connection.getClient().withSession((session) => session.withTransaction(work));
    await commit((session) => series.advance({ db: connection.db, session }, 0));

    const writes = [commit, withTransaction].flatMap((run) =>
      Object.values(WRITES).map((make) => run(make(Invoice, { name: 'a' }))),
    );
    await Promise.all(writes);
    expect((await stored(Invoice)).sort((a, b) => a - b)).toEqual(oneTo(writes.length));
  });

  it('never writes the number of an aborted transaction, unless the caller has set another', async () => {
    const { connection, Invoice, commit, add } = await setUp();
    const invoices = ['b', 'c', 'd'].map((name) => new Invoice({ name }));
    const [tracked, renumbered, untracked] = invoices;
    const aborted = commit(async (session) => {
      for (const invoice of [tracked, renumbered]) await invoice.save({ session });
      throw new Error('no stock');
    });
    await expect(aborted).rejects.toThrow('no stock');

    const session = await connection.startSession();
    session.startTransaction();
    await untracked.save({ session });
    await session.abortTransaction();
    await add('a');

    await expect(tracked.save()).rejects.toMatchObject(OUTSIDE);
    await commit((session) => tracked.save({ session }));
    await renumbered.set({ number: 50 }).save();
    await renumbered.set({ name: 'c2' }).save();
    await commit((session) => untracked.save({ session }));
    expect(await stored(Invoice)).toEqual([1, 2, 50, 3]);
  });

  it('takes again a number that a later hook rewrote, and keeps it within one transaction', async () => {
    const { odm, compile, commit } = await setUp();
    const schema = new odm.Schema({ name: String, number: String }).plugin(numbered, { path: 'number', series });
    schema.pre('save', function () {
      this.number = this.number.padStart(3, '0');
      if (!this.name) throw new Error('no name');
    });
    const Bill = await compile(schema);

    const bill = new Bill();
    await expect(commit((session) => bill.save({ session }))).rejects.toThrow('no name');
    await commit((session) => Bill.create([{ name: 'a' }], { session }));
    await commit(async (session) => {
      await expect(bill.save({ session })).rejects.toThrow('no name');
      await bill.set({ name: 'b' }).save({ session });
    });
    expect(await stored(Bill)).toEqual(['001', '002']);
  });

  it('spends nothing on an invalid document, even if the caller commits', async () => {
    const { connection, Invoice, commit } = await setUp();
    const inserts = (...list) => list.map((document) => ({ insertOne: { document } }));

    await commit(async (session) => {
      const failing = [
        () => new Invoice().save({ session }),
        () => Invoice.insertMany([{ name: 'x' }, { number: 9 }], { session }),
        () => Invoice.bulkSave([new Invoice({ name: 'x' }), new Invoice()], { session }),
        () => Invoice.bulkWrite(inserts({ name: 'x' }, {}), { session }),
      ];
      for (const write of failing) await expect(write()).rejects.toThrow('`name` is required');

      const unordered = { session, ordered: false };
      const many = await Invoice.insertMany([{ name: 'a' }, {}, { name: 'b' }], { ...unordered, rawResult: true });
      const bulk = await Invoice.bulkWrite(inserts({ name: 'c' }, { name: {} }, { name: 'd' }), unordered);
      expect([many, bulk].map((result) => result.mongoose.validationErrors.length)).toEqual([1, 1]);
    });
    expect(await stored(Invoice)).toEqual([1, 2, 3, 4]);
    expect(await series.last({ db: connection.db })).toBe('4');
  });

  it.each(Object.keys(WRITES))('numbers two paths, each from its own series, in a %s', async (way) => {
    const { define, commit } = await setUp();
    const entries = { path: 'entry', series: gapless('entries', { dialect: 'mongodb', start: 7 }) };
    const Bill = await define({ series }, { entry: Number }, (schema) => schema.plugin(numbered, entries));
    await commit(WRITES[way](Bill, { name: 'a' }));
    expect([await stored(Bill), await stored(Bill, 'entry')]).toEqual([[1], [7]]);
  });

  it('refuses a save whose transaction ends between the hooks of two series', async () => {
    const { connection, define } = await setUp();
    const session = await connection.startSession();
    const credits = { series: gapless('credits', { dialect: 'mongodb' }), discriminator: 'Credit' };
    const Bill = await define(credits, {}, (schema) =>
      schema.plugin(numbered, { path: 'number', series }).pre('save', () => session.abortTransaction()),
    );

    session.startTransaction();
    await expect(new Bill({ name: 'a' }).save({ session })).rejects.toMatchObject(OUTSIDE);
    expect(await stored(Bill)).toEqual([]);
  });

  it.each(['insertMany of objects', 'bulkWrite of objects', 'bulkWrite of the connection'])(
    'spends no number of the next transaction on a %s that is left over',
    async (way) => {
      const { connection, define } = await setUp();
      const session = await connection.startSession();
      async function retry() {
        if (this.name !== 'late') return;
        await session.abortTransaction();
        session.startTransaction();
      }
      const Bill = await define({ series }, {}, (schema) => schema.pre('validate', retry));

      session.startTransaction();
      await expect(WRITES[way](Bill, { name: 'late' })(session)).rejects.toMatchObject(OUTSIDE);
      await Bill.create([{ name: 'a' }], { session });
      await session.commitTransaction();
      expect(await stored(Bill)).toEqual([1]);
    },
  );

  it.each(hooked)('does not commit the number of a %s that a later hook stopped', async (way) => {
    const { odm, compile, commit } = await setUp();
    const schema = new odm.Schema({ name: String, number: Number }).plugin(numbered, { path: 'number', series });
    let failures = 1;
    schema.pre(way === 'bulkSave' ? ['bulkWrite'] : ['save', 'insertMany', 'bulkWrite'], async () => {
      if (failures-- > 0) throw new Error('no stock');
    });
    const Bill = await compile(schema);

    const caught = commit(async (session) => {
      await expect(WRITES[way](Bill, { name: 'a' })(session)).rejects.toThrow('no stock');
      await WRITES[way](Bill, { name: 'b' })(session);
    });
    await expect(caught).rejects.toEqual(refusal('leave a gap'));

    await commit(WRITES[way](Bill, { name: 'c' }));
    expect(await stored(Bill)).toEqual([1]);
  });

  it('does not commit the numbers of a write that failed before it was sent, but those of one that was', async () => {
    const { connection, define } = await setUp();
    const scoped = gapless('scoped', { dialect: 'mongodb', scoped: true, max: 1 });
    const Bill = await define({ series: scoped, scope: ({ name }) => name }, { text: String }, (schema) =>
      schema.post('save', () => Promise.reject(new Error('no mail'))),
    );
    const session = await connection.startSession();
    const inserts = (...names) => names.map((name) => ({ insertOne: { document: { name } } }));
    async function commitAfter(write) {
      session.startTransaction();
      await expect(write()).rejects.toThrow();
      await session.commitTransaction();
    }

    const miscast = { deleteOne: { filter: { _id: 'no ObjectId' } } };
    for (const write of [
      () => Bill.bulkWrite([...inserts('a'), miscast], { session }),
      () => Bill.bulkWrite(inserts('a', 'full', 'full'), { session }),
      () => Bill.insertMany([{ name: 'a', text: 'x'.repeat(2 ** 24) }], { session }),
    ]) {
      await expect(commitAfter(write)).rejects.toEqual(refusal('leave a gap'));
    }

    await commitAfter(() => new Bill({ name: 'a' }).save({ session }));
    await commitAfter(() =>
      Bill.bulkWrite(inserts('b', ''), { session, ordered: false, throwOnValidationError: true }),
    );
    expect(await stored(Bill)).toEqual([1, 1]);
  });

  it('spends nothing when the server refuses part of an unordered insertMany', async () => {
    const { connection, Invoice, add } = await setUp();
    const [{ _id }] = await add('a');
    const session = await connection.startSession();
    session.startTransaction();
    const twice = Invoice.insertMany([{ name: 'x' }, { _id, name: 'y' }], { session, ordered: false });
    await expect(twice).rejects.toMatchObject({ code: 11000 });
    await expect(session.commitTransaction()).rejects.toThrow('aborted');

    await add('b');
    expect(await stored(Invoice)).toEqual([1, 2]);
  });

  it('finds the session of transactionAsyncLocalStorage, unless a write opts out of it', async () => {
    const { Invoice, commit } = await setUp({ transactionAsyncLocalStorage: true });
    await commit(async () => {
      await Invoice.create({ name: 'a' });
      await Invoice.insertMany([{ name: 'b' }]);
      await Invoice.bulkSave([new Invoice({ name: 'c' })]);
      await Invoice.bulkWrite([{ insertOne: { document: { name: 'd' } } }]);
      for (const make of Object.values(WRITES)) {
        await expect(make(Invoice, { name: 'x' })(null)).rejects.toMatchObject(OUTSIDE);
      }
    });
    expect(await stored(Invoice)).toEqual([1, 2, 3, 4]);
  });

  it('refuses an upsert that has no number', async () => {
    const { connection, Invoice, commit } = await setUp();
    const [filter, update] = [{ name: 'a' }, { name: 'b' }];

    await commit(async (session) => {
      for (const method of ['updateOne', 'updateMany', 'findOneAndUpdate']) {
        await expect(Invoice[method](filter, update, { session, upsert: true })).rejects.toEqual(refusal('upsert'));
      }
      const bulk = Invoice.bulkWrite([{ updateOne: { filter, update, upsert: true } }], { session });
      await expect(bulk).rejects.toEqual(refusal('upsert'));
      const across = [{ model: Invoice, name: 'updateOne', filter, update, upsert: true }];
      await expect(connection.bulkWrite(across, { session })).rejects.toEqual(refusal('upsert'));

      await Invoice.updateOne({ number: 7 }, update, { session, upsert: true });
    });
    expect(await stored(Invoice)).toEqual([7]);
  });
});
