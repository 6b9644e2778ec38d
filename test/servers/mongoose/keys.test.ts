import { expect, it, onTestFinished, vi } from 'vitest';
import { connect } from '../../../src/client/index.js';
import { openMint } from '../../../src/index.js';
import { numbered } from '../../../src/mongoose/index.js';
import { scopeOf } from '../../../src/mongoose/scope.js';
import { mongoPrograms } from '../../harness/mongodb.js';
import { describeWith } from '../../harness/needs.js';
import { Rig } from '../../harness/rig.js';
import { asCopy, refusal, stored, useShops } from './shop.js';

const KEYS = {
  plain: {},
  scoped: { scoped: true },
  wide: { start: 2n ** 60n },
  text: { kind: 'template', pattern: '{shop}-{seq:3}' },
};
const upsert = { upsert: true };

describeWith(mongoPrograms, 'the Mongoose plugin with a key', () => {
  const openShop = useShops();

  async function setUp() {
    const mint = await openMint({ store: 'memory:', keys: KEYS });
    onTestFinished(() => mint.close());
    const byProject = { mint, key: 'scoped', scope: (issue) => issue.project };
    return { ...(await openShop()), mint, plain: { mint, key: 'plain' }, byProject };
  }

  it('numbers each way to insert, under required, unique and immutable, and keeps a number that is set', async () => {
    const { define, plain } = await setUp();
    const Issue = await define(plain, { number: { type: Number, required: true, unique: true, immutable: true } });

    const first = await new Issue({ name: 'a' }).save();
    await first.set({ name: 'a2' }).save();
    await Issue.create([{ name: 'b' }, { name: 'c', number: 100 }]);
    await Issue.insertMany([{ name: 'd', number: null }, { name: 'e', number: 0 }, new Issue({ name: 'f' })]);
    await Issue.insertMany({ name: 'g', number: '' });
    await Issue.insertMany([{ name: 'h' }, { name: 'i', number: 101 }], { lean: true });
    await Issue.bulkSave([new Issue({ name: 'j' }), first.set({ name: 'a3' })]);
    await Issue.bulkWrite([{ insertOne: { document: { name: 'k' } } }, { deleteOne: { filter: { name: 'z' } } }]);
    await Issue.bulkWrite([{ insertOne: { document: new Issue({ name: 'l' }) } }]);
    await new Issue({ name: 'm' }).save({ validateBeforeSave: false, middleware: false });
    await Issue.insertMany([{ name: 'n' }], { middleware: false });

    expect(await stored(Issue)).toEqual([1, 2, 100, 3, 0, 4, 5, 6, 101, 7, 8, 9, 10, 11]);
    const cleared = Issue.updateOne({ name: 'b' }, { number: null }, { runValidators: true, overwriteImmutable: true });
    await expect(cleared).rejects.toThrow('is required');
  });

  it('keeps a number that is set in a map', async () => {
    const { odm, compile, plain } = await setUp();
    const schema = new odm.Schema({ refs: { type: Map, of: Number } });
    const Order = await compile(schema.plugin(numbered, { ...plain, path: 'refs.order' }));

    const orders = await Order.create([{ refs: { order: 100 } }, { refs: {} }], { ordered: true });
    expect(orders.map(({ refs }) => refs.get('order'))).toEqual([100, 1]);
  });

  it("takes the format from the path's type, also for _id, a nested path and two paths of one schema", async () => {
    const { odm, compile, mint, plain } = await setUp();
    const schema = new odm.Schema({ _id: Number, name: String, refs: { wide: BigInt, text: String } });
    schema.plugin(numbered, { ...plain, path: '_id' });
    schema.plugin(numbered, { mint, key: 'wide', path: 'refs.wide' });
    schema.plugin(numbered, { mint, key: 'text', path: 'refs.text', params: ({ name }) => ({ shop: name }) });
    const Order = await compile(schema);

    const given = Object.freeze({ name: 'c', refs: Object.freeze({}) });
    await Order.create({ name: 'a' });
    await Order.insertMany([{ name: 'b' }]);
    await Order.insertMany([given], { lean: true });
    await Order.bulkWrite([{ insertOne: { document: { ...given, name: 'd' } } }]);
    await Order.updateOne({ name: 'e' }, {}, upsert);
    await Order.replaceOne({ _id: 1 }, { name: 'a', refs: { wide: 2n ** 60n, text: 'a-001' } }, upsert);

    expect(await stored(Order, '_id')).toEqual([1, 2, 3, 4, 5]);
    expect(await stored(Order, 'refs.wide')).toEqual([0n, 1n, 2n, 3n, 4n].map((i) => 2n ** 60n + i));
    expect(await stored(Order, 'refs.text')).toEqual(['a-001', 'b-001', 'c-001', 'd-001', 'e-001']);
  });

  it("blames the path's type when the key's IDs do not fit it", async () => {
    const { define, mint } = await setUp();
    const Wide = await define({ mint, key: 'wide' });
    const Text = await define({ mint, key: 'text', params: () => ({ shop: 'a' }) });

    await expect(Wide.create({ name: 'a' })).rejects.toThrow('Declare it as a BigInt');
    await expect(Text.create({ name: 'a' })).rejects.toEqual(refusal('Declare it as a String'));
  });

  it("says to give an ObjectId's text outside the plugin", async () => {
    const { mint } = await setUp();
    const scope = { toJSON: () => '6b38a62c' };
    await expect(mint.keys.forget('scoped', { scope })).rejects.toEqual(refusal('String(id)'));
  });

  it('takes one batch for each scope, whether that comes as an ObjectId, its text or its document', async () => {
    const { odm, compile, define, mint, byProject } = await setUp();
    const Project = await compile(new odm.Schema({}));
    const Issue = await define(byProject, { project: { type: odm.Schema.ObjectId, ref: Project.modelName } });
    const [one, two] = [new Project(), new Project()];
    const take = vi.spyOn(mint, 'take');

    const projects = [one, two._id, one.id.toUpperCase(), one._id, two];
    const issues = await Issue.insertMany(projects.map((project) => ({ name: 'a', project })));
    expect(issues.map(({ number }) => number)).toEqual([1, 1, 2, 3, 2]);
    expect(take.mock.calls.map(([, count, { scope }]) => [count, scope])).toEqual([
      [3, one.id],
      [2, two.id],
    ]);
    await expect(Issue.create({ name: 'b' })).rejects.toEqual(refusal("scope: the document's is undefined"));
  });

  it('derives scopes that never change', async () => {
    const { odm } = await setUp();
    const uuid = '0d9f0c3e-6c1b-4f0a-9d55-0f2f4f6f7a10';
    const values = [7, 7n, true, new Date(0), new odm.Types.UUID(uuid), { a: 'x' }, { b: 1, a: 'x"' }];
    expect(values.map(scopeOf)).toEqual(['7', '7', 'true', '1970-01-01T00:00:00.000Z', uuid, 'x', '["x\\"","1"]']);
    for (const value of [['a', 'b'], {}, { a: 1, b: null }, new Map()]) {
      expect(() => scopeOf(value)).toThrow(refusal('scope: '));
    }
  });

  it("numbers after the caller's validation hooks, and runs no setter or hook twice on a document", async () => {
    const { define, byProject } = await setUp();
    const fields = { project: String, secret: { type: String, set: (text) => `(${text})` } };
    const Issue = await define(byProject, fields, (schema) =>
      schema.pre('validate', function () {
        this.project = `${this.project}!`;
      }),
    );
    const issue = (name) => ({ name, project: 'p', secret: 's' });
    await Issue.create(issue('a'));
    const [inserted] = await Issue.insertMany([issue('b')]);
    await Issue.bulkWrite([{ insertOne: { document: issue('c') } }]);

    expect(await stored(Issue)).toEqual([1, 2, 3]);
    expect(await stored(Issue, 'project')).toEqual(['p!', 'p!', 'p!']);
    expect(await stored(Issue, 'secret')).toEqual(['(s)', '(s)', '(s)']);
    await expect(inserted.set({ name: null }).save()).rejects.toThrow('is required');
  });

  it('keeps its number when a failed save is repeated, unless the scope has changed', async () => {
    const { define, byProject } = await setUp();
    const Issue = await define(byProject, { name: { type: String, unique: true }, project: String });
    await Issue.create({ name: 'a', project: 'p' });
    const [same, moved] = [new Issue({ name: 'a', project: 'q' }), new Issue({ name: 'a', project: 'r' })];
    for (const issue of [same, moved]) await expect(issue.save()).rejects.toMatchObject({ code: 11000 });

    await same.set({ name: 'b' }).save();
    await moved.set({ name: 'c', project: 'p' }).save();
    expect(await stored(Issue)).toEqual([1, 1, 2]);
  });

  it('numbers an upsert in the scope that it would insert, and never renumbers a match', async () => {
    const { define, byProject } = await setUp();
    const Issue = await define(byProject, { project: { type: String, default: 'other' }, seen: Number });
    const inP = (name) => ({ name, project: 'p' });
    const update = { $set: { seen: 1 } };

    await Issue.updateOne(inP('a'), update, upsert);
    await Issue.updateMany({ name: 'b' }, { project: 'p' }, upsert);
    await Issue.findOneAndUpdate({ name: 'c' }, { $setOnInsert: { project: 'p' }, $inc: { seen: 1 } }, upsert);
    await Issue.updateOne({ $and: [{ name: 'd' }, { project: { $eq: 'p' } }] }, update).setOptions(upsert);
    await Issue.bulkWrite([
      { updateOne: { filter: { name: 'e', project: { $in: ['p'] } }, update, upsert: true } },
      { updateMany: { filter: inP('f'), update: { seen: 1 }, upsert: true } },
    ]);
    await Issue.updateOne({ ...inP('g'), number: 70 }, update, upsert);
    await Issue.updateOne(inP('h'), { number: 80 }, upsert);
    await Issue.updateOne({ name: 'i' }, update, upsert);
    await Issue.updateOne(inP('a'), update, upsert);
    expect(await stored(Issue)).toEqual([1, 2, 3, 4, 5, 6, 70, 80, 1]);

    await expect(Issue.updateOne({ name: 'j' }, { $max: { project: 'p' } }, upsert)).rejects.toEqual(refusal('scope'));
    const pipeline = Issue.updateOne(inP('j'), [{ $set: { seen: 1 } }], { ...upsert, updatePipeline: true });
    await expect(pipeline).rejects.toEqual(refusal('pipeline'));
    for (const change of [{ $unset: { number: 1 } }, { $set: { number: null } }, { $inc: { number: 1 } }]) {
      await expect(Issue.updateOne(inP('j'), change, upsert)).rejects.toThrow('conflict');
    }
    expect(await Issue.countDocuments()).toBe(9);
  });

  it('gives another number to a clone of an upsert that has run', async () => {
    const { define, plain } = await setUp();
    const Issue = await define(plain);
    const query = Issue.updateOne({ name: 'a' }, { name: 'b' }, upsert);
    await query;
    await query.clone();
    expect((await stored(Issue)).sort()).toEqual([1, 2]);
  });

  it('refuses a replacement that has no number', async () => {
    const { define, plain } = await setUp();
    const Issue = await define(plain);
    await Issue.create({ name: 'a' });
    const [filter, replacement] = [{ number: 1 }, { name: 'b' }];

    for (const options of [upsert, {}]) {
      await expect(Issue.replaceOne(filter, replacement, options)).rejects.toEqual(refusal('replacement'));
      await expect(Issue.findOneAndReplace(filter, replacement, options)).rejects.toEqual(refusal('replacement'));
      const bulk = Issue.bulkWrite([{ replaceOne: { filter, replacement, ...options } }]);
      await expect(bulk).rejects.toEqual(refusal('replacement'));
    }
    const overwritten = (await Issue.findOne()).overwrite(replacement);
    await expect(overwritten.save()).rejects.toEqual(refusal('replacement'));
    await expect(Issue.bulkSave([overwritten])).rejects.toEqual(refusal('replacement'));
    await (await Issue.findOne().select('name')).set({ name: 'c' }).save();

    await Issue.replaceOne(filter, { name: 'b', number: 1 }, upsert);
    expect(await stored(Issue, 'name')).toEqual(['b']);
  });

  it('gives a copy a number of its own, and leaves a restored document the one that it had', async () => {
    const { define, plain } = await setUp();
    const Issue = await define(plain, { number: { type: Number, immutable: true } });
    const first = await Issue.create({ name: 'a' });
    await asCopy(first.$clone(), 'b').save();
    await asCopy(first, 'c').save();
    await Issue.insertMany([asCopy(await Issue.findOne({ name: 'a' }), 'd')]);

    const deleted = await Issue.findOneAndDelete({ name: 'b' });
    deleted.isNew = true;
    await deleted.save();
    expect(await stored(Issue)).toEqual([1, 2, 3, 4]);
  });

  it.each(['save', 'insertMany'])('gives a copy its own number, though a later %s hook rewrote it', async (way) => {
    const { odm, compile, plain } = await setUp();
    const schema = new odm.Schema({ name: String, number: String }).plugin(numbered, { ...plain, path: 'number' });
    schema.pre(way, async function (list) {
      for (const issue of way === 'save' ? [this] : list) issue.number = issue.number.padStart(3, '0');
    });
    const Issue = await compile(schema);
    const write = (issue) => (way === 'save' ? issue.save() : Issue.insertMany([issue]));

    const issue = new Issue({ name: 'a' });
    await write(issue);
    await write(asCopy(issue, 'b'));
    expect(await stored(Issue)).toEqual(['001', '002']);
  });

  it("numbers the connection's bulkWrite, and leaves the caller's list and other models alone", async () => {
    const { odm, connection, compile, define, plain } = await setUp();
    const Issue = await define(plain, { number: { type: Number, required: true } });
    const Bug = Issue.discriminator('Bug', new odm.Schema({}));
    const Other = await compile(new odm.Schema({ name: String, number: Number }));
    const insert = (model, name) => ({ model, name: 'insertOne', document: { name } });

    const twice = [insert(Issue, 'c')];
    await connection.bulkWrite([insert(Issue.modelName, 'a'), insert(Other, 'x'), insert(Issue, 'b')]);
    await connection.bulkWrite(twice);
    await connection.bulkWrite([...twice, insert(Issue), insert('Missing', 'x')], { ordered: false });
    await connection.bulkWrite([insert(Bug, 'd')]);
    await connection.bulkWrite([{ model: Issue, name: 'updateOne', filter: { name: 'e' }, update: {}, ...upsert }]);
    expect((await stored(Issue)).sort()).toEqual([1, 2, 3, 4, 5, 6]);
    expect(await stored(Other)).toEqual([undefined]);

    const replace = { model: Issue, name: 'replaceOne', filter: {}, replacement: { name: 'f' } };
    await expect(connection.bulkWrite([replace])).rejects.toEqual(refusal('replacement'));
  });

  it('refuses to number subdocuments, which an update could add with no number', async () => {
    const { odm, compile, plain } = await setUp();
    const line = new odm.Schema({ number: Number }).plugin(numbered, { ...plain, path: 'number' });
    for (const lines of [[line], line, { type: Map, of: line }, [new odm.Schema({ line })]]) {
      await expect(compile(new odm.Schema({ lines }))).rejects.toEqual(refusal('subdocument'));
    }

    const order = new odm.Schema({ lines: [new odm.Schema({})], copy: new odm.Schema(line.obj) });
    order.path('lines').discriminator('Numbered', line);
    const save = async () => (await compile(order)).create({ lines: [{ __t: 'Numbered' }] });
    await expect(save()).rejects.toThrow('subdocument');
  });

  it('refuses a version of Mongoose whose hooks it does not know', async () => {
    const { odm, plain } = await setUp();
    for (const version of ['7.8.0', '8.9.5', '10.0.0']) {
      odm.version = version;
      const add = () => new odm.Schema({ number: Number }).plugin(numbered, { ...plain, path: 'number' });
      expect(add).toThrow(refusal(`this is ${version}`));
    }
  });

  it('numbers every discriminator or a chosen one, through either model, and refuses to sit on one alone', async () => {
    const { odm, define, mint, plain } = await setUp();
    const Paper = await define(plain, { bill: BigInt }, (schema) =>
      schema.plugin(numbered, { mint, key: 'wide', path: 'bill', discriminator: 'Bill' }),
    );
    const Bill = Paper.discriminator('Bill', new odm.Schema({}));
    const Note = Paper.discriminator('Note', new odm.Schema({}));

    await Bill.create({ name: 'a' });
    await Note.insertMany([{ name: 'b' }]);
    await Paper.insertMany([{ name: 'c', __t: 'Bill' }, { name: 'd' }]);
    await Paper.bulkWrite([{ insertOne: { document: { name: 'e', __t: 'Bill' } } }]);
    await Bill.updateOne({ name: 'f' }, {}, upsert);
    await Paper.updateOne({ name: 'g', __t: 'Bill' }, {}, upsert);
    expect(await stored(Paper)).toEqual([1, 2, 3, 4, 5, 6, 7]);
    const bills = (await stored(Paper, 'bill')).map((bill) => bill && Number(bill - 2n ** 60n));
    expect(bills).toEqual([0, undefined, 1, undefined, 2, 3, 4]);

    const own = new odm.Schema({ quote: Number }).plugin(numbered, { ...plain, path: 'quote' });
    await expect(async () => Paper.discriminator('Quote', own).init()).rejects.toEqual(
      refusal('discriminator: "Quote"'),
    );
  });

  it('takes a promise of a client', async () => {
    const { define } = await setUp();
    const { url } = await new Rig().serve({ keys: { issues: { strict: true } } });
    const client = connect({ urls: [url], timeoutMs: 60_000 });
    onTestFinished(() => client.close());
    const Issue = await define({ mint: Promise.resolve(client), key: 'issues' });
    await Issue.insertMany([{ name: 'a' }, { name: 'b' }]);
    expect(await stored(Issue)).toEqual([1, 2]);
  });

  it('refuses options that cannot work, when it is added', async () => {
    const { odm, mint, plain } = await setUp();
    const series = { take() {} };
    const cases = [
      [{ mint }, 'key: undefined'],
      [{ key: 'plain' }, 'mint: give what'],
      [{ ...plain, series }, 'either mint and key, or series'],
      [{ ...plain, scope: 'project' }, 'a function of the document'],
      [{ ...plain, scoped: true }, 'Did you mean "scope"?'],
      [{ ...plain, path: 'numbr' }, 'Did you mean "number"?'],
      [{ ...plain, path: '_id' }, 'is of type ObjectId'],
      [{ ...plain, path: 'rank' }, 'has a default'],
      [{ series, path: '_id' }, 'cannot number _id'],
    ];
    for (const [options, words] of cases) {
      const schema = new odm.Schema({ number: Number, rank: { type: Number, default: 0 } });
      expect(() => schema.plugin(numbered, { path: 'number', ...options })).toThrow(refusal(words));
    }
  });
});
