// Formats through each interface, and beside the build of release 2, which knows none of them.
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { describe, expect, it, onTestFinished } from 'vitest';
import { gapless, numberFormat } from '../../../src/gapless/index.js';
import { openMint } from '../../../src/index.js';
import { commandLine, refusal } from '../../harness/cli.js';
import { tempFolder } from '../../harness/folders.js';
import { setUp } from '../../harness/gapless-suite.js';
import { release } from '../../harness/release.js';
import { failure, outcome, Rig } from '../../harness/rig.js';

/** Each has one thing that release 2 lacks. */
const FORMATS = [
  [{ pattern: '{date:yyyy}Q{date:Q}-{seq:4}' }, { date: '2026-04-01' }, '2026Q2-0001'],
  [{ pattern: '{date:FFFF}Q{date:Q}-{seq:4}', yearStart: 4 }, { date: '2027-03-31' }, '2026Q4-0001'],
  [{ pattern: '{date:yyMM}-{seq:4}', reset: 'quarter' }, { date: '2026-05-01' }, '2605-0001'],
  [{ pattern: 'L{date:yyDDD}-{seq:3}' }, { date: '2027-02-19' }, 'L27050-001'],
  [{ pattern: '{seq:3}/DS/{date:R}/{date:yyyy}', reset: 'year' }, { date: '2026-08-30' }, '001/DS/VIII/2026'],
  [{ pattern: 'PO{date:NNNN}/{seq:4}', yearStart: 10, yearOffset: 543 }, { date: '2026-10-01' }, 'PO2570/0001'],
  [{ pattern: 'INV/{date:FF-NN}/{seq:4}', yearStart: '04-06' }, { date: '2027-04-05' }, 'INV/26-27/0001'],
  [{ pattern: '{date:yyyyMMdd}-{seq:3}', dayStart: '04:00' }, { date: '2027-01-09T02:30' }, '20270108-001'],
  [{ pattern: '{region:6:digits}{seq:3}' }, { region: '110105' }, '110105001'],
  [{ pattern: '{seq:4:base25}' }, {}, '2225'],
  [{ pattern: 'a{seq:4:base32:lower}' }, {}, 'a0001'],
  [{ pattern: '{seq:6:custom}', alphabet: 'CDFHJ279' }, {}, 'CCCCCD'],
];
const ISSUES = { kind: 'snowflake', pattern: 'iss_{id:base32:lower}' };
const KEYS = Object.fromEntries(FORMATS.map(([definition], i) => [`k${i}`, { kind: 'template', ...definition }]));

const newFile = () => join(tempFolder(), 'ids.db');
const released = (path) => import(pathToFileURL(join(release(2).folder, 'dist', path)).href);
const post = (url, body) =>
  fetch(url, { method: 'POST', headers: { 'content-type': 'application/json' }, body: JSON.stringify(body) });

function closedAtEnd(source) {
  onTestFinished(() => source.close());
  return source;
}

describe.each(['library', 'client'])('the %s', (side) => {
  async function open(keys) {
    const rig = new Rig();
    await (await rig.open({ keys })).close();
    return side === 'library' ? rig.open() : rig.connect({ urls: [(await rig.serve()).url] });
  }

  it('prints and decodes each format', async () => {
    const ids = await open(KEYS);
    for (const [i, [, params, id]] of FORMATS.entries()) {
      expect(await ids.next(`k${i}`, { params })).toBe(id);
      expect(id).toContain((await ids.decode(`k${i}`, id)).fields.seq);
    }
    await failure(ids.next('k8', { params: { region: '11O105' } }), 'INVALID_ARGUMENT', 'exactly 6 digits');
  });

  it('scrambles within an alphabet', async () => {
    const ids = await open({
      codes: { kind: 'template', pattern: '{seq:8:base25:scrambled}' },
      bits: { kind: 'template', pattern: '{seq:20:custom:scrambled}', alphabet: 'yx' },
    });
    for (const [key, shape] of Object.entries({ codes: /^[25-9B-DF-HJKMNP-TV-XZ]{8}$/, bits: /^[xy]{20}$/ })) {
      const codes = [await ids.next(key), ...(await ids.take(key, 1999))];
      expect(new Set(codes.filter((code) => shape.test(code))).size).toBe(2000);
      expect(codes).not.toEqual(codes.toSorted());
    }
  });

  it("prints, decodes and bounds a snowflake's pattern", async () => {
    const ids = await open({ issues: ISSUES });
    const generator = await ids.generator('issues');
    const minted = [await ids.next('issues'), ...(await ids.take('issues', 5000)), await generator.next()];
    expect([...new Set(minted)].filter((id) => /^iss_[0-9a-z]{13}$/.test(id)).sort()).toEqual(minted);

    const [id] = minted;
    const decoded = await ids.decode('issues', id);
    expect(Math.abs(decoded.time - Date.now())).toBeLessThan(60_000);
    expect(await ids.decode('issues', id.toUpperCase().replaceAll('0', 'O').replace(/.{4}$/, '-$&'))).toEqual(decoded);

    const { first, last } = await ids.bounds('issues', { from: decoded.time, to: decoded.time });
    expect([first <= id, id <= last]).toEqual([true, true]);
    expect(await ids.decode('issues', last)).toMatchObject({ time: decoded.time, node: 1023, sequence: 4095 });
    await failure(ids.next('issues', { as: 'bigint' }), 'INVALID_ARGUMENT', 'are text');
  });

  it('mints the new formats from memory', async () => {
    const shifts = {
      kind: 'template',
      pattern: '{date:yyDDD}-{seq:3:base25}',
      dayStart: '04:00',
      scoped: true,
      step: 10,
    };
    const ids = await open({ issues: ISSUES, shifts });
    const night = await ids.generator('shifts', { scope: 7, params: { date: '2027-01-09T02:30Z' } });
    expect([night.nextSync(), night.nextSync()]).toEqual(['27008-225', '27008-226']);
    expect(await ids.next('shifts', { scope: '7', params: { date: '2027-01-08' } })).toBe('27008-227');
    expect((await ids.generator('issues')).nextSync()).toMatch(/^iss_[0-9a-z]{13}$/);
  });

  it('takes a whole number for the scope of its decimal text', async () => {
    const keys = { seats: { scoped: true }, bills: { kind: 'template', pattern: '{seq}', scoped: true } };
    const ids = await open(keys);
    for (const key of Object.keys(keys)) {
      const given = [await ids.next(key, { scope: 42 }), await ids.next(key, { scope: '42' })];
      given.push(...(await ids.take(key, 1, { scope: 42n })), await (await ids.generator(key, { scope: 42n })).next());
      expect(given).toEqual(['1', '2', '3', '4']);
      for (const scope of [4.2, 2 ** 53]) await failure(ids.next(key, { scope }), 'INVALID_ARGUMENT', 'whole number');
    }
  });
});

it('takes a whole number as a scope in JSON, and keeps a patterned snowflake from callers who need a number', async () => {
  const keys = { seats: { scoped: true, strict: true }, held: { scoped: true, step: 10 }, issues: ISSUES };
  const { url, engine } = await new Rig().serve({ keys, server: { compat: { leaf: { snowflakeKey: 'issues' } } } });
  const json = async (path, body) => (await post(url + path, body)).json();

  await json('/v1/keys/seats/advance', { past: 10, scope: 42 });
  expect(await json('/v1/ids/seats?scope=42', { scope: 42 })).toEqual({ ids: ['11'] });
  expect(await engine.keys.counter('seats', { scope: 42 })).toMatchObject({ maxId: '11' });
  for (const scope of [4.2, 2 ** 53]) {
    // IDs that are in memory for the same text must not let the number through.
    expect(await json('/v1/ids/held', { scope: `${scope}` })).toEqual({ ids: ['1'] });
    expect(await json('/v1/ids/held', { scope })).toMatchObject({ status: 400 });
  }
  const batch = await json('/v1/batch', {
    nonce: 'n',
    requests: [{ route: 'ids', key: 'seats', count: 1, scope: 42 }],
  });
  expect(JSON.stringify(batch)).toContain('{"ids":["12"]}');
  expect(await json('/v1/keys/seats/forget', { scope: 42 })).toEqual({ removedRows: 1 });

  const bounds = await (await fetch(`${url}/v1/bounds/issues?from=2026-01-01&to=2026-01-01`)).json();
  expect(bounds).toEqual({ first: 'iss_0000000000000', last: 'iss_000000003zzzz' });
  expect(await (await fetch(`${url}/api/snowflake/get/a`)).text()).toContain('whose IDs are text');
});

it('lists periods with their yearOffset, and forgets them by a day of the common calendar', async () => {
  const taxes = { kind: 'template', pattern: '{date:FFFF}Q{date:Q}-{seq}', yearStart: '04-06', yearOffset: 543 };
  const mint = await new Rig({ now: '2027-06-01' }).open({ keys: { taxes } });
  const next = (date) => outcome(mint.next('taxes', { params: { date } }));
  expect([await next('2027-04-05'), await next('2027-04-06')]).toEqual(['2569Q4-1', '2570Q1-1']);

  const periods = [];
  for await (const { period } of mint.keys.counters('taxes')) periods.push(period);
  expect(periods.sort()).toEqual(['2569-4', '2570-1']);

  expect(await mint.keys.forget('taxes', { before: '2027-04-05' })).toEqual({ removedRows: 0 });
  expect(await mint.keys.forget('taxes', { before: '2027-04-06' })).toEqual({ removedRows: 1 });
  expect([await next('2027-01-06'), await next('2027-07-05')]).toEqual(['KEY_RETIRED', '2570Q1-2']);
});

it('takes the fields as flags and from a config file, which plan finds equal', async () => {
  const pattern = '{date:FFFF-DDD-yy}/{seq:2:custom}';
  const yaml = (dayStart) =>
    `store: sqlite:ids.db\nkeys:\n  a: { kind: template, pattern: '${pattern}', alphabet: 0123, yearStart: 04-06,
      yearOffset: -1911, dayStart: ${dayStart} }`;
  const cli = commandLine();
  const flags = '--alphabet 0123 --year-start 04-06 --year-offset -1911 --day-start 4:00';
  await cli.output(`keys create a --store sqlite:ids.db --kind template --pattern ${pattern} ${flags}`);

  cli.write('idmint.yaml', yaml('04:00'));
  expect(await cli.json('keys plan')).toMatchObject({ keys: [], unchanged: 1 });
  expect(await cli.output('next a date=2027-04-06T03:59')).toBe('0115-095-16/01\n');
  cli.write('idmint.yaml', yaml('05:00'));
  expect((await cli.run('keys plan')).stdout).toContain('whose dayStart is "04:00"');
});

describe('release 2', () => {
  it('refuses each key in the store, and its client refuses each from a server', async () => {
    const store = `sqlite:${newFile()}`;
    const keys = { ...KEYS, issues: ISSUES, plain: { kind: 'template', pattern: 'A{seq}' } };
    const old = closedAtEnd(await (await released('index.js')).openMint({ store, initialize: true }));
    closedAtEnd(await openMint({ store, keys }));
    const { url } = await new Rig().serve({ keys });
    const client = closedAtEnd((await released('client/index.js')).connect({ urls: [url] }));

    const calls = [...FORMATS.map(([, params, id], i) => [`k${i}`, params, id]), ['issues', {}, '1']];
    for (const source of [old, client]) {
      expect(await source.next('plain')).toMatch(/^A\d+$/);
      for (const [key, params, id] of calls) {
        const unreadable = { code: 'KEY_CONFLICT', message: expect.stringContaining('Upgrade idmint') };
        await expect(source.next(key, { params }), key).rejects.toMatchObject(unreadable);
        await expect(source.decode(key, id), key).rejects.toMatchObject(unreadable);
      }
    }
  });

  it.each(FORMATS)('refuses the series %j, even without the fields that it lacks', async (definition, params, id) => {
    const db = await setUp('sqlite', newFile);
    const series = gapless('s', { dialect: 'sqlite', ...definition });
    expect(await db.commit((tx) => series.next(tx, { params }))).toBe(id);
    const { pattern, ...options } = definition;
    expect(numberFormat(pattern, options).print(1, { params: { date: '2027-01-01', ...params } })).toBe(id);

    const old = await released('gapless/index.js');
    expect(() => old.gapless('s', { dialect: 'sqlite', ...definition })).toThrow();
    const { yearOffset, dayStart, reset, yearStart } = definition;
    if (!yearOffset && !dayStart && typeof yearStart !== 'string' && reset !== 'quarter') return;

    const known = old.gapless('s', {
      dialect: 'sqlite',
      pattern,
      yearStart: yearStart && Number.parseInt(yearStart, 10),
    });
    for (const date of [params.date, '2030-01-01']) {
      expect(await outcome(db.commit((tx) => known.next(tx, { params: { date } })))).toBe('KEY_CONFLICT');
    }
  });

  it('names, prints and stores whatever dates it accepts as this version does', async () => {
    const [was, is] = [await released('core/definition.js'), await import('../../quick/core/templates.js')];
    const { Template } = await released('core/template.js');
    const letters = ['yyyy', 'yy', 'FFFF', 'NN', 'GG', 'MM', 'MMM', 'ww', 'dd'];
    const settings = [undefined, 'never', 'year', 'month', 'week', 'day'].flatMap((reset) =>
      [{}, { scoped: true }, { yearStart: 2 }, { yearStart: 4, maxLength: 99 }].map((more) => ({ reset, ...more })),
    );

    let accepted = 0;
    for (let mix = 1; mix < 2 ** letters.length; mix++) {
      const pattern = `{date:${letters.filter((_, i) => mix & (1 << i)).join('.')}}-{seq:3}`;
      for (const more of settings) {
        const stored = await outcome((async () => was.define(was.readNamed({ kind: 'template', pattern, ...more })))());
        if (stored === 'INVALID_ARGUMENT') continue;

        accepted++;
        expect(JSON.stringify(is.definitionOf(pattern, more))).toBe(JSON.stringify(stored));
        const made = { params: { date: '2027-01-03' }, scope: more.scoped && 's' };
        const template = new Template(stored);
        const around = template.surround(template.bind(made.params, made.scope), 0);
        const expected = { id: template.print(around, 1n, 0), counter: around.counter };
        expect(is.call(is.templateOf(pattern, stored), made)).toEqual(expected);
      }
    }
    expect(accepted).toBeGreaterThan(5000);
  });

  it("leaves a store in which this version's example opens, with ID cards that refuse a letter", async () => {
    const example = (root) => readFileSync(join(root, 'examples/idmint.yaml'), 'utf8');
    const cli = commandLine({ 'idmint.yaml': example(release(2).folder) });
    await cli.output('next citizens region=110105', { main: release(2).main });

    cli.write('idmint.yaml', example(join(import.meta.dirname, '../../..')));
    await cli.output('keys apply');
    expect(await cli.output('next residents region=110105 date=1949-12-31')).toBe('110105194912310011\n');
    await refusal(cli.run('next residents region=11O105'), 2, 'exactly 6 digits');
  });
});
