import { expect, it } from 'vitest';
import { gapless } from '../../../src/gapless/index.js';
import { numbered } from '../../../src/mongoose/index.js';
import { OUTSIDE, oneTo } from '../../harness/gapless-suite.js';
import { mongoPrograms } from '../../harness/mongodb.js';
import { describeWith } from '../../harness/needs.js';
import { refusal, stored, useShops } from './shop.js';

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
};

describeWith(mongoPrograms, 'the Mongoose plugin with a gapless series', () => {
  const openShop = useShops();

  async function setUp(settings = {}) {
    const shop = await openShop(settings);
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

  it.each(Object.keys(WRITES))('refuses a %s whose transaction ends once it has its number', async (way) => {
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
    // Only connection.transaction() tells Mongoose that an insert was undone.
    await expect(commit((session) => untracked.save({ session }))).rejects.toThrow('No document found');
    untracked.isNew = true;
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

  it('refuses an upsert or a subdocument that has no number', async () => {
    const { odm, compile, Invoice, commit } = await setUp();
    const [filter, update] = [{ name: 'a' }, { name: 'b' }];
    const Folder = await compile(new odm.Schema({ invoices: [Invoice.schema] }));

    await commit(async (session) => {
      for (const method of ['updateOne', 'updateMany', 'findOneAndUpdate']) {
        await expect(Invoice[method](filter, update, { session, upsert: true })).rejects.toEqual(refusal('upsert'));
      }
      const bulk = Invoice.bulkWrite([{ updateOne: { filter, update, upsert: true } }], { session });
      await expect(bulk).rejects.toEqual(refusal('upsert'));
      await expect(Folder.create([{ invoices: [filter] }], { session })).rejects.toThrow('in a subdocument');

      await Invoice.updateOne({ number: 7 }, update, { session, upsert: true });
      await Folder.create([{ invoices: [{ name: 'b', number: 7 }] }], { session });
    });
    expect(await stored(Invoice)).toEqual([7]);
  });
});
