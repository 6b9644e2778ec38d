import { describe, expect, it } from 'vitest';
import { MAX_BUFFERS } from '../../../src/minting/buffer-budget.js';
import { failure, gate, outcome, Rig, times } from '../../harness/rig.js';

const open = (options) => new Rig().open(options);

describe('a scoped key', () => {
  it('reserves nothing at start, and shows its highest scope as maxId', async () => {
    const rig = new Rig();
    const keys = { k: { scoped: true }, t: { kind: 'template', pattern: 'T{seq}', scoped: true } };
    const mint = await rig.open({ keys });
    expect([rig.reservations('k'), rig.reservations('t')]).toEqual([[], []]);
    expect(rig.logs.filter(({ level }) => level === 'warn')).toEqual([]);

    await mint.keys.advance('k', 70, { scope: 'a' });
    await mint.next('k', { scope: 'b' });
    expect(await mint.keys.get('k')).toMatchObject({ scoped: true, step: 1, maxId: '70' });
  });

  it('rises on several lanes though it has a max, as every sequence does', async () => {
    const mint = await open({ keys: { k: { scoped: true, max: 1_000_000 } }, tables: 2 });
    const ids = [];
    while (ids.length < 200) ids.push(await mint.next('k', { scope: 'a', as: 'number' }));
    expect(ids).toEqual(ids.toSorted((a, b) => a - b));
  });

  it('gives back what each scope holds, when it is forgotten and at the close', async () => {
    const rig = new Rig();
    const mint = await rig.open({ keys: { k: { scoped: true, step: 10 } } });
    const first = await mint.generator('k', { scope: 'first' });
    expect(first.tryNext()).toBe('1');
    for (let i = 0; i < MAX_BUFFERS; i++) await mint.next('k', { scope: `${i}` });
    await expect.poll(async () => (await mint.keys.counter('k', { scope: 'first' })).maxId).toBe('1');
    expect(await first.next()).toBe('2');

    await mint.close();
    expect(await (await rig.open()).next('k', { scope: 'first' })).toBe('3');
  });

  it('shares a few writes among many advances, and has other processes follow each', async () => {
    const rig = new Rig();
    const keys = { k: { scoped: true, step: 10 } };
    const [mint, other] = [await rig.open({ keys }), await rig.open({ keys })];
    const nextOfEach = () => Promise.all(times(300, (i) => other.next('k', { scope: `t${i}`, as: 'number' })));
    await nextOfEach();
    const { revision } = mint.knownRecord('k');
    let rootWrites = 0;
    rig.after = (method, row) => {
      if (method === 'reserve' && row.counter === '') rootWrites++;
    };

    await Promise.all(times(300, (i) => mint.keys.advance('k', 1000 + i, { scope: `t${i}` })));
    expect(mint.knownRecord('k').revision - revision).toBeLessThan(10);
    expect(rootWrites).toBeGreaterThan(0);
    expect(rootWrites).toBeLessThan(10);

    await other.keys.get('k');
    expect(await nextOfEach()).toEqual(times(300, (i) => 1001 + i));
  });

  it('gives no range that an advance overtook', async () => {
    const rig = new Rig();
    const mint = await rig.open({ keys: { k: { scoped: true } } });
    const [reserved, advanced] = [gate(), gate()];
    rig.after = (method, _, request) => {
      if (method !== 'reserve' || request.count !== 10n) return undefined;
      reserved.open();
      return advanced.opened;
    };
    const ranges = mint.ranges('k', 10, undefined, 1, { scope: 'a' }).then(({ ranges }) => ranges);
    await reserved.opened;
    await mint.keys.advance('k', 6, { scope: 'a' });
    advanced.open();
    expect(await ranges).toEqual([{ first: 7n, last: 10n }]);
  });
});

describe('keys.counter', () => {
  it('reads one counter, over all lanes, and reserves nothing', async () => {
    const rig = new Rig();
    const keys = {
      k: { scoped: true, max: 100 },
      t: { kind: 'template', pattern: '{shop}-{who:shared}-{seq}', scoped: true, strict: true },
      plain: { strict: true },
    };
    const mint = await rig.open({ keys, tables: 3 });
    await mint.keys.advance('k', 50, { scope: 'a' });
    await mint.take('t', 3, { scope: 'a', params: { shop: 'x', who: 'AB' } });
    await mint.next('plain');

    const reader = await rig.open({ tables: 3 });
    rig.calls = [];
    const read = (key, options) => reader.keys.counter(key, options);
    expect(await read('k', { scope: 'a' })).toEqual({ maxId: '50', updatedAt: expect.any(Date), used: 0.5 });
    expect(await read('k', { scope: 'A' })).toEqual({ maxId: null, updatedAt: null, used: 0 });
    expect((await read('t', { scope: 'a', params: { shop: 'X', who: 'CD' } })).maxId).toBe('3');
    expect((await read('t', { scope: 'a', params: { shop: 'y', who: 'AB' } })).maxId).toBeNull();
    expect((await read('plain')).maxId).toBe('1');
    expect(Object.keys(keys).flatMap((key) => rig.reservations(key))).toEqual([]);
  });

  it('refuses, as advance does, options that pick no counter', async () => {
    const { keys } = await open({ keys: { k: { scoped: true }, plain: {}, events: { kind: 'snowflake' } } });
    for (const call of [
      (key, options) => keys.counter(key, options),
      (key, options) => keys.advance(key, 5, options),
    ]) {
      await failure(call('k'), 'INVALID_ARGUMENT', 'scope');
      await failure(call('k', { scop: 'a' }), 'INVALID_ARGUMENT', 'Did you mean "scope"');
      await failure(call('plain', { scope: 'a' }), 'INVALID_ARGUMENT', 'not scoped');
      await failure(call('events'), 'INVALID_ARGUMENT', 'no counter');
      await failure(call('nope'), 'UNKNOWN_KEY');
    }
  });
});

describe("a name that is a scoped key's, a colon and more", () => {
  const definitions = { order: { scoped: true }, 'order:2026:12': {} };

  it.each([
    ['order', 'order:2026:12'],
    ['order:2026:12', 'order'],
  ])('is refused when %s came first, from another process, even if it is retired', async (first, second) => {
    const rig = new Rig();
    const [one, other] = [await rig.open(), await rig.open()];
    await one.keys.create(first, definitions[first]);
    await one.keys.retire(first);
    await failure(other.keys.create(second, definitions[second]), 'KEY_CONFLICT', '"order:2026:12"', '"order"');
    expect((await other.keys.list()).map(({ name }) => name)).toEqual([first]);
  });

  it('is refused when one process creates both at once', async () => {
    await failure(open({ keys: definitions }), 'KEY_CONFLICT', 'cannot both exist');
    const { keys } = await open();
    const both = Object.entries(definitions)
      .toReversed()
      .map(([name, definition]) => keys.create(name, definition));
    expect((await Promise.all(both.map(outcome))).filter((result) => result === 'KEY_CONFLICT')).toHaveLength(1);
  });

  it.each([
    ['o', 'o:'],
    ['o:', 'o'],
  ])(
    'is refused when the scoped %s came before the scoped %s, but not if the longer has no scopes',
    async (first, second) => {
      const { keys } = await open();
      await keys.create(first, { scoped: true });
      await failure(keys.create(second, { scoped: true }), 'KEY_CONFLICT', '"o::1"');

      for (const name of [first, second]) await keys.create(`p${name}`, { scoped: name === 'o' });
      expect((await keys.list()).map(({ name }) => name)).toEqual([first, 'po', 'po:']);
    },
  );

  it('is no bar to names that only look like it', async () => {
    const { keys } = await open({ keys: { order: { scoped: true }, plain: {} } });
    const names = ['orders:1', 'Order:1', 'x:order:1', 'plain:1'];
    const created = await Promise.all(names.map((name) => keys.create(name, { scoped: true })));
    expect(created.map(({ name }) => name)).toEqual(names);
  });
});

describe('a snowflake key', () => {
  it("is created only if it mints above `above`, and shows its preset's fields", async () => {
    const { keys } = await new Rig({ now: '2026-12-27' }).open();
    const definition = { kind: 'snowflake', above: '885201859727429' };
    await failure(
      keys.create('k', { ...definition, layout: 'js-safe' }),
      'INVALID_ARGUMENT',
      'above',
      'layout default',
    );
    expect(await keys.create('k', definition)).toMatchObject({
      ...definition,
      layout: 'default',
      layoutFields: {
        epoch: Date.UTC(2026, 0),
        unitMs: 1,
        timeBits: 41,
        nodeBits: 10,
        sequenceBits: 12,
        nodeLast: false,
      },
    });
  });
});
