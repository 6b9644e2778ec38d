import { readFileSync } from 'node:fs';
import mongoose from 'mongoose';
import sequenceFor from 'mongoose-sequence';
import { afterAll, beforeAll, expect, it, onTestFinished } from 'vitest';
import { openMint } from '../../src/index.js';
import { numbered } from '../../src/mongoose/index.js';
import { scopeOf } from '../../src/mongoose/scope.js';
import { AS_SHIPPED, commandLine } from '../harness/cli.js';
import { mongoPrograms, startMongo } from '../harness/mongodb.js';
import { describeWith } from '../harness/needs.js';
import { exampleAfter } from '../harness/pages.js';
import { installPackages } from './apps.js';

const { newApp } = installPackages();

describeWith(mongoPrograms, 'a Mongoose user', () => {
  let server;
  beforeAll(async () => {
    server = await startMongo();
  });
  afterAll(() => server?.stop());

  async function setUp(files = {}) {
    const url = await server.newDatabase();
    const connection = await mongoose.createConnection(url).asPromise();
    onTestFinished(() => connection.close());
    const cli = commandLine(files, AS_SHIPPED);

    async function runImport(flags = '') {
      const result = await cli.run(`import mongoose-sequence --from ${url} --json --watch 0 ${flags}`.trim());
      const keys = result.stdout ? JSON.parse(result.stdout).keys : [];
      return { ...result, keys: Object.fromEntries(keys.map((entry) => [entry.key, entry])) };
    }
    async function open() {
      const mint = await openMint({ initialize: true, store: `sqlite:${cli.folder}/idmint.db` });
      onTestFinished(() => mint.close());
      return mint;
    }
    return { url, connection, cli, runImport, open, counters: connection.db.collection('counters') };
  }

  it('can follow the page, from the installed package', async () => {
    const { url, counters } = await setUp();
    const page = readFileSync(new URL('../../docs/mongoose.md', import.meta.url), 'utf8');
    const code = Array.from(page.matchAll(/```js\n(.*?)```/gs), ([, block]) => block).join('');
    const app = await newApp({
      'main.js': `import { deepStrictEqual as same } from 'node:assert';
        ${code.replace(/^(.*); \/\/ (.*)$/gm, 'same($1, $2); console.log("same");')}
        await Promise.all([mint.close(), client.close(), mongoose.disconnect()]);`,
    });
    await counters.insertOne({ id: 'orders', reference_value: null, seq: 41 });

    const init = /`(npx idmint init .*?)`/.exec(page)[1];
    const taking = `${exampleAfter('mongoose.md', '## From mongoose-sequence', 'sh').trim()} --watch 0`;
    await app.run(`${init}; ${taking}`, { MONGODB_URL: url });
    const printed = await app.run('node main.js; npx idmint next orders --store sqlite:ids.db', { MONGODB_URL: url });
    expect(printed).toBe(`${'same\n'.repeat(4)}42\n`);
  });

  it('has types for both module formats, and can require the plugin', async () => {
    const program = `
      import { defineKeys, openMint } from 'idmint';
      import { connect } from 'idmint/client';
      import { gapless } from 'idmint/gapless';
      import { numbered } from 'idmint/mongoose';
      import { type ClientSession, type Connection, Schema } from 'mongoose';

      interface Issue { project: string; number: number }
      const keys = defineKeys({ issues: { scoped: true } });
      const series = gapless('issues', { dialect: 'mongodb', keys });

      export function add(schema: Schema<Issue>, { db }: Connection, session: ClientSession) {
        const [mint, client] = [openMint({ store: 'memory:', keys }), connect({ urls: [] })] as const;
        schema.plugin(numbered, { path: 'number', mint, key: 'issues', scope: (issue) => issue.project });
        schema.plugin(numbered, { path: 'number', mint: client, key: 'issues', scope: (issue: Issue) => issue.project });
        // @ts-expect-error
        schema.plugin(numbered, { path: 'number', mint });
        return series.next({ db, session }, { scope: 'a' });
      }
      const schema = new Schema({ number: Number }).plugin(numbered, { path: 'number', series });
      console.log(Object.keys(schema.statics).length);`;
    const compilerOptions = { module: 'node16', target: 'es2022', strict: true, skipLibCheck: true, types: ['node'] };
    const app = await newApp({ 'tsconfig.json': { compilerOptions }, 'a.mts': program, 'b.cts': program });
    expect(await app.run('npx tsc; node a.mjs; node --no-experimental-require-module b.cjs')).toBe('4\n4\n');
  });

  it('goes on from every counter of mongoose-sequence', async () => {
    const { connection, runImport, open } = await setUp();
    const fields = { project: mongoose.Schema.ObjectId, city: String, floor: Number, day: Date, number: Number };
    const [one, two] = [new mongoose.Types.ObjectId(), new mongoose.Types.ObjectId()];
    const cases = {
      plain: { old: { start_seq: 100 }, saved: [{}, {}], next: [[{}, 102]] },
      issues: {
        old: { reference_fields: ['project'] },
        scope: (issue) => issue.project,
        saved: [{ project: one }, { project: one }, { project: two }],
        next: [
          [{ project: one }, 3],
          [{ project: two }, 2],
          [{ project: new mongoose.Types.ObjectId() }, 1],
        ],
      },
      rooms: {
        old: { reference_fields: ['project', 'floor', 'city', 'day'], collection_name: 'others' },
        scope: ({ floor, project, day, city }) => ({ floor, project, day, city }),
        saved: [1, 1, 2].map((floor) => ({ project: one, city: 'Zürich', floor, day: '2027-01-01' })),
        next: [1, 2].map((floor) => [{ project: one.toString(), city: 'Zürich', floor, day: '2027-01-01' }, 4 - floor]),
      },
    };

    for (const [id, { old, saved }] of Object.entries(cases)) {
      // Its hooks want a callback, which Mongoose 9 does not give. `setNext` moves the same counters.
      const options = { ...old, id, inc_field: 'number', disable_hooks: true };
      const Old = connection.model(`old ${id}`, new mongoose.Schema(fields).plugin(sequenceFor(connection), options));
      for (const given of saved) {
        expect(await new Promise((resolve) => new Old(given).setNext(id, resolve))).toBe(null);
      }
    }
    const { status, keys } = await runImport('--from-table counters --from-table others');
    expect([status, Object.values(keys).map(({ action }) => action)]).toEqual([0, ['create', 'create', 'create']]);

    const mint = await open();
    for (const [key, { scope, next }] of Object.entries(cases)) {
      const New = connection.model(
        key,
        new mongoose.Schema(fields).plugin(numbered, { path: 'number', mint, key, scope }),
      );
      for (const [given, number] of next) expect((await New.create(given)).number).toBe(number);
    }
  });

  it('is told of each counter that cannot be imported, and gets the others', async () => {
    const { counters, runImport, open } = await setUp({ 'idmint.yaml': 'keys: [declared]' });
    const project = new mongoose.Types.ObjectId();
    await counters.insertMany([
      { id: 'big', reference_value: null, seq: 2n ** 60n + 1n },
      { id: 'twice', reference_value: { project }, seq: 9 },
      { id: 'twice', reference_value: { project: project.toString() }, seq: 4 },
      { id: 'twice', reference_value: { project: null }, seq: 70 },
      { id: 'mixed', reference_value: null, seq: 1 },
      { id: 'mixed', reference_value: { a: 1 }, seq: 1 },
      { id: 'half', reference_value: { a: 1 }, seq: 1.5 },
      { id: 'declared', reference_value: { a: 1 }, seq: 1 },
      { _id: 'by hand', seq: 1 },
    ]);
    const noting = (action, words) => ({ action, note: expect.stringContaining(words) });
    expect((await runImport('--margin 5 --dry-run')).keys.twice).toMatchObject(noting('refuse', 'No margin'));

    const { status, keys } = await runImport();
    expect(status).toBe(1);
    expect(keys).toMatchObject({
      big: { action: 'create', start: `${2n ** 60n + 2n}` },
      twice: noting('create', '{"project":null} at 70'),
      mixed: noting('refuse', 'either scoped or not'),
      half: noting('refuse', 'not a whole number'),
      declared: noting('refuse', 'not scoped'),
      '': noting('refuse', 'no id'),
    });
    expect(await (await open()).next('twice', { scope: project.toString() })).toBe('10');
  });

  it('goes on from the counters of versions before 5, whose references are lists of JSON', async () => {
    const { counters, runImport, open } = await setUp();
    const project = new mongoose.Types.ObjectId();
    const listed = (...values) => values.map((value) => JSON.stringify(value));
    await counters.insertMany([
      { id: 'issues', reference_value: listed(project), seq: 7 },
      { id: 'rooms', reference_value: listed('Zürich', new Date(0), 2), seq: 4 },
    ]);
    expect((await runImport()).status).toBe(0);

    const mint = await open();
    expect(await mint.next('issues', { scope: scopeOf(project) })).toBe('8');
    expect(await mint.next('rooms', { scope: scopeOf({ floor: 2, day: new Date(0), city: 'Zürich' }) })).toBe('5');
  });

  it('is told the names that a scope of several fields must have', async () => {
    const { counters, runImport } = await setUp();
    await counters.insertOne({ id: 'papers', reference_value: { kind: 'bill', 'owner.id': 7 }, seq: 3 });
    expect((await runImport('--dry-run')).keys.papers.note).toContain('exactly the names "kind" and "owner.id"');
  });

  it('can import again, which raises each scope and lowers none', async () => {
    const { counters, runImport, open } = await setUp();
    const mint = await open();
    await mint.keys.create('issues', { scoped: true });
    await mint.keys.advance('issues', 50, { scope: 'high' });
    await counters.insertMany(['high', 'low'].map((team) => ({ id: 'issues', reference_value: { team }, seq: 7 })));

    expect((await runImport()).keys.issues).toMatchObject({
      action: 'advance',
      note: expect.stringContaining('repeats'),
    });
    expect(await Promise.all(['high', 'low'].map((scope) => mint.next('issues', { scope })))).toEqual(['51', '8']);
  });

  it('is told what is wrong with a URL, without its password', async () => {
    const { url, cli } = await setUp();
    const host = `127.0.0.1:${server.port}`;
    const cases = {
      [url]: 'has no documents in "counters"',
      [`mysql://me:hunter2@${host}/a`]: 'give a URL like mongodb://',
      [`mongodb://me:hunter2@${host}/a`]: 'Authentication failed',
      'mongodb://me:hunter2@/a': '--from: ',
      [`mongodb://me:x@${host}/hunter2@localhost:${server.port}/a`]: '%40',
      [`mongodb://me:hunter2@x@${host}/a`]: '%40',
    };
    for (const [from, words] of Object.entries(cases)) {
      const { status, stderr } = await cli.run(['import', 'mongoose-sequence', '--from', from]);
      expect([status > 0, stderr]).toEqual([true, expect.stringContaining(words)]);
      expect(stderr).not.toContain('hunter2');
    }
  });
});
