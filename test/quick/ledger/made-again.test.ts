import { describe, expect, it, onTestFinished } from 'vitest';
import { openWithLedger } from '../../../src/engine/open.js';
import { migrate, repair } from '../../../src/engine/operations.js';
import { codeOf, cuttable, holding, world } from '../../harness/world.js';

const strict = { strict: true };
const scrambled = { kind: 'template', pattern: 'S{seq:6:scrambled}' };
/** Its ticks are long and hold few IDs, so that a tick which is used twice shows. */
const snowflake = { kind: 'snowflake', layout: { epoch: 1.6e12, unitMs: 100, nodeBits: 4, sequenceBits: 7 } };
/** Each with the options of a call. */
const KINDS = [
  ['sequence', { step: 10 }],
  ['strict', strict],
  ['scoped', { scoped: true }, { scope: 'acme' }],
  ['template', { kind: 'template', pattern: '{shop}-{seq:6}' }, { params: { shop: 'x' } }],
  ['scrambled', scrambled],
  ['custom', { kind: 'custom', strategy: 'plain', step: 10 }],
  ['snowflake', snowflake],
];
const COUNT = 130;
const POLL_MS = 1500;
const FENCED = 'STORE_ROLLED_BACK';

const repeats = (ids) => ids.length - new Set(ids).size;

/**
 * A process that has given IDs of the key "k", which is newer than the backups. No process polls by itself, so each
 * test decides who hears of what, and when.
 */
async function stage(definition, call = undefined, options = {}) {
  const here = world();
  const site = { store: 'a', strategies: { plain: ({ index }) => `C${index}` }, timeoutMs: 20_000, ...options };
  const ledgers = [];
  const clock = { skewMs: 0, skippedMs: 0 };

  const open = async (more = {}, link = (_, run) => run()) => {
    const withClock = async (sent, run) => {
      const reply = await link(sent, run);
      return sent.method === 'list' ? { ...reply, nowMs: reply.nowMs + clock.skewMs + clock.skippedMs } : reply;
    };
    const { host, ...platform } = here.platform(withClock);
    const after = (ms, action, place) =>
      place === 'background' && ms >= POLL_MS ? () => {} : host.after(ms, action, place);
    const monotonicMs = () => host.monotonicMs() + clock.skippedMs;
    const { engine, ledger } = await openWithLedger(
      { ...site, initialize: true, ...more },
      { ...platform, host: { ...host, after, monotonicMs } },
    );
    onTestFinished(() => engine.close());
    ledgers.push(ledger);
    return engine;
  };

  /** Two rounds, so that each process sees what any did in the first. */
  const poll = async () => {
    for (const ledger of [...ledgers, ...ledgers]) await codeOf(ledger.pollOnce());
  };

  const link = cuttable();
  const mint = await open({}, link);
  const names = [site.store, site.witness ?? []].flat();
  const backups = new Map(names.map((name) => [name, here.backUp(name)]));
  await mint.keys.create('k', definition);
  const given = await mint.take('k', COUNT, call);
  const first = here.record(names[0], 'keys.1', 'k');
  // A refill that was still under way would meet the restore, and fence the store early.
  await poll();

  return {
    ...here,
    open,
    poll,
    link,
    clock,
    mint,
    given,
    first,
    /** It takes long enough for the next key to be the younger. */
    restore(which = names) {
      for (const name of which) backups.get(name)();
      clock.skippedMs += 50;
    },
    isFenced: () => [site.store].flat().every((name) => here.record(name, 'cluster', 'stamp.1').state === 'fenced'),
    /** With no margin, so that only what processes remember keeps later IDs clear. */
    repair: () => repair(site, { margin: 0n }, here.withoutPauses()),
  };
}

const MAKERS = [
  ['the process itself', ({ mint }, definition) => mint.keys.create('k', definition)],
  ['another process', async ({ open }, definition) => (await open()).keys.create('k', definition)],
  ['a declaration', ({ open }, definition) => open({ keys: { k: definition } })],
];

describe.each(KINDS)('a lost %s key', (_, definition, call = undefined) => {
  /** A second secret has the repair retire the key. No ID was given under it here, so the key may be revived. */
  async function repairAndRevive(staged) {
    const { madeTwice } = await staged.repair();
    if (definition !== scrambled) expect(madeTwice).toEqual([]);
    for (const name of madeTwice) await staged.mint.keys.create(name);
    const { id, secret } = staged.first;
    expect(staged.record('a', 'keys.1', 'k')).toMatchObject(madeTwice.length > 0 ? { id, secret } : staged.first);
  }

  describe.each(MAKERS)('that is made again by %s', (_, make) => {
    it.each([
      ['one database', {}],
      ['two databases', { store: ['a', 'b'] }],
      ['no background', { background: false }],
      ['a witness that lost it too', { witness: 'w:' }],
    ])('is fenced on sight, and goes on after the repair, with %s', async (_, options) => {
      const staged = await stage(definition, call, options);
      const { mint, given, open } = staged;
      const generator = await mint.generator('k', call);
      staged.restore();
      await make(staged, definition);
      await mint.keys.get('k');

      expect(await codeOf(mint.take('k', COUNT, call))).toBe(FENCED);
      expect(staged.isFenced()).toBe(true);
      expect(await codeOf((await open()).next('k', call))).toBe(FENCED);

      await repairAndRevive(staged);
      given.push(...(await generator.take(COUNT)), await mint.next('k', call));
      given.push(...(await (await open()).take('k', COUNT, call)));
      expect(repeats(given)).toBe(0);
    });

    it.each(['a', 'w:'])('is the same key, with no fence, if only %s of a pair lost it', async (name) => {
      const staged = await stage(definition, call, { witness: 'w:' });
      const { mint, given, open } = staged;
      staged.restore([name]);
      await make(staged, definition);
      await staged.poll();

      given.push(...(await mint.take('k', COUNT, call)), ...(await (await open()).take('k', COUNT, call)));
      expect(repeats(given)).toBe(0);
      expect(staged.isFenced()).toBe(false);
    });
  });

  it('is fenced by the check that a call with no background begins with', async () => {
    const staged = await stage(definition, call, { background: false });
    staged.restore();
    await staged.open({ keys: { k: definition } });
    staged.clock.skippedMs += 6000;
    expect(await codeOf(staged.mint.next('k', call))).toBe(FENCED);
    expect(staged.isFenced()).toBe(true);
  });

  it('is fenced though the clock went back, so that the second key seems the older', async () => {
    const staged = await stage(definition, call);
    staged.restore();
    staged.clock.skewMs = -60_000;
    await staged.open({ keys: { k: definition } });
    await staged.mint.keys.get('k');
    expect(await codeOf(staged.mint.take('k', COUNT, call))).toBe(FENCED);
    expect(staged.isFenced()).toBe(true);
  });

  it('is fenced again by a process that the repair did not hear from', async () => {
    const staged = await stage(definition, call);
    const { mint, given, link } = staged;
    link.cut = true;
    staged.restore();
    await staged.open({ keys: { k: definition } });
    await staged.repair();
    link.cut = false;
    await staged.poll();
    expect(await codeOf(mint.take('k', COUNT, call))).toBe(FENCED);

    await repairAndRevive(staged);
    expect(repeats([...given, ...(await mint.take('k', COUNT, call))])).toBe(0);
  });
});

describe('a process that creates a lost key which it knows', () => {
  it.each([
    ['another definition', 'k', { kind: 'snowflake' }],
    ['another case', 'K', strict],
  ])('is refused %s, as it would be with no loss', async (_, name, definition) => {
    const staged = await stage(strict);
    staged.restore();
    expect(await codeOf(staged.mint.keys.create(name, definition))).toBe('KEY_CONFLICT');
    expect(staged.isFenced()).toBe(true);
    await staged.repair();
    expect(await staged.mint.next('k')).toBe(`${COUNT + 1}`);
  });

  it('puts back the same key behind a fence that is up already, where it can be advanced', async () => {
    const staged = await stage(strict);
    staged.restore();
    expect(await codeOf(staged.mint.next('k'))).toBe(FENCED);
    await staged.mint.keys.create('k', strict);
    expect(staged.record('a', 'keys.1', 'k')).toEqual(staged.first);

    await (await staged.open()).keys.advance('k', 5000);
    await staged.repair();
    expect(await staged.mint.next('k')).toBe('5001');
  });

  it('gives nothing while the fence cannot be stored', async () => {
    const staged = await stage(strict);
    const refusesStamps = ({ method, args }, run) =>
      method === 'put' && args[0].name === 'stamp.1' ? Promise.reject(new Error('reset')) : run();
    const mint = await staged.open({}, refusesStamps);
    await mint.next('k');
    staged.restore();
    await mint.keys.create('k', strict);
    expect(await codeOf(mint.next('k'))).toBe(FENCED);
  });
});

describe('a process that gave IDs of the second key before the loss was noticed', () => {
  /** Returns once the repair has put the first key back. */
  async function afterBoth(first, second, name = 'k', options = {}) {
    const staged = await stage(first, undefined, options);
    staged.restore();
    const other = await staged.open({ keys: { [name]: second } });
    const otherGave = await other.take(name, 2 * COUNT);
    await staged.poll();
    expect(staged.isFenced()).toBe(true);
    const report = await staged.repair();
    await staged.poll();
    return { ...staged, other, otherGave, report };
  }

  it.each([
    ['the same definition', strict, strict, 'k'],
    ['another case', strict, strict, 'K'],
    ['other stripes', { step: 7 }, strict, 'k'],
    ['the same layout', snowflake, snowflake, 'k'],
    ['the same layout and another case', snowflake, snowflake, 'K'],
  ])('goes on with the first, if it had %s', async (_, first, second, name) => {
    const { mint, other, given, otherGave } = await afterBoth(first, second, name, { tables: 2 });
    const later = [...(await other.take('k', COUNT)), ...(await mint.take('k', COUNT))];
    const earlier = new Set([...given, ...otherGave]);
    expect(later.filter((id) => earlier.has(id))).toEqual([]);
    expect(repeats(later)).toBe(0);
  });

  it.each([
    ['format', { kind: 'template', pattern: '1{seq:2:base36}' }, strict],
    ['secret', scrambled, scrambled],
  ])(
    'has the repair retire a key with another %s, and refuses it even once it is revived',
    async (_, first, second) => {
      const { mint, other, open, report } = await afterBoth(first, second);
      expect(report.madeTwice).toEqual(['k']);
      for (const each of [mint, await open()]) expect(await codeOf(each.next('k'))).toBe('KEY_RETIRED');

      await mint.keys.create('k');
      await other.keys.get('k');
      await expect(other.next('k')).rejects.toMatchObject({
        code: 'KEY_CONFLICT',
        message: expect.stringContaining('cannot look like'),
      });
      expect(await codeOf(mint.next('k'))).toBe('ok');
    },
  );

  it('has the repair retire a scrambled key though it has stopped since', async () => {
    const staged = await stage(scrambled);
    staged.restore();
    const other = await staged.open({ keys: { k: scrambled } });
    await other.take('k', COUNT);
    await other.close();
    await staged.poll();
    await staged.repair();
    await staged.poll();
    expect(await codeOf(staged.mint.next('k'))).toBe('KEY_RETIRED');
  });
});

it.each([
  ['another case', 'K', { step: 10 }],
  ['another start', 'k', { step: 10, start: 4 }],
])('gives no range of a second key with %s, in the call that learns of the repair', async (_, name, second) => {
  const staged = await stage({ step: 10 }, undefined, { tables: 2 });
  staged.restore();
  const link = cuttable();
  const server = await staged.open({}, link);
  await server.keys.create(name, second);
  await server.ranges(name, 1000, undefined, 1000);
  link.cut = true;
  await staged.poll();
  await staged.repair();
  link.cut = false;

  expect(await codeOf(server.ranges(name, 1000, undefined, 1000))).toBe(FENCED);

  const { ranges } = await server.ranges('k', 1000, undefined, 1000);
  const others = [...staged.given.map(BigInt), ...(await (await staged.open()).take('k', 5000, { as: 'bigint' }))];
  expect(others.filter((id) => ranges.some(({ first, last }) => first <= id && id <= last))).toEqual([]);
});

it('fences the store though another write to the second key comes before its proof', async () => {
  const staged = await stage(strict);
  const proof = holding(({ method, args }) => method === 'put' && args[0].section === 'keys.1');
  const mint = await staged.open({}, proof);
  staged.restore();
  const other = await staged.open({ keys: { k: strict } });
  proof.armed = true;
  const reading = mint.keys.get('k');
  await proof.reached;
  await other.keys.update('k', { description: 'first' });
  proof.release();
  await reading;
  expect(staged.isFenced()).toBe(true);
});

it('does not let a process that knew the second key fence a sealed store again after its repair', async () => {
  const staged = await stage(strict);
  staged.restore();
  await staged.open({ keys: { k: strict } });
  const failsToCopy = ({ method }, run) => (method === 'scan' ? Promise.reject(new Error('gone')) : run());
  await codeOf(migrate({ store: 'a' }, { store: 'b' }, undefined, staged.platform(failsToCopy)));
  await staged.poll();
  await staged.repair();
  await staged.poll();

  await migrate({ store: 'a' }, { store: 'b' }, undefined, staged.platform());
  expect(await (await staged.open({ store: 'b' })).next('k')).toBe(`${COUNT + 1}`);
});

it('lets a process that only held values of a second scrambled key go on with the first', async () => {
  const staged = await stage(scrambled);
  staged.restore();
  const other = await staged.open({ keys: { k: scrambled } });
  await staged.poll();
  expect((await staged.repair()).madeTwice).toEqual(['k']);
  await staged.mint.keys.create('k');
  // Its first call is what tells it of the repair, and that call must not use the second secret.
  const ids = await other.take('k', 5).catch(() => other.take('k', 5));

  const twin = await stage(scrambled);
  twin.edit('a', 'keys.1', 'k', (record) => ({ ...record, secret: staged.first.secret }));
  for (const row of twin.data('a').counters.values()) row.value = 0n;
  const idsOfFirstSecret = await (await twin.open()).take('k', 5000);
  expect(idsOfFirstSecret).toEqual(expect.arrayContaining([...staged.given, ...ids]));
  expect(repeats([...staged.given, ...ids])).toBe(0);
});

it('keeps a process that saw neither the fence nor the repair from the counters of a key that seems older', async () => {
  const staged = await stage(strict);
  staged.link.cut = true;
  staged.restore();
  staged.clock.skewMs = -60_000;
  await staged.open({ keys: { k: strict } });
  await staged.repair();
  staged.link.cut = false;
  expect(await codeOf(staged.mint.next('k'))).toBe(FENCED);
  expect(await codeOf(staged.mint.next('k'))).toBe(FENCED);

  await staged.repair();
  expect(await staged.mint.next('k')).toBe(`${COUNT + 1}`);
});

describe.each(KINDS)('a %s key that needs a newer version for a while', (_, definition, call = undefined) => {
  async function whileUnreadable(work) {
    const staged = await stage(definition, call);
    const generator = await staged.mint.generator('k', call);
    const revise = async (fields) => {
      staged.edit('a', 'keys.1', 'k', (record) => ({ ...record, ...fields, revision: record.revision + 1 }));
      await staged.mint.keys.get('k');
    };

    await revise({ shards: 2 });
    expect([await codeOf(generator.next()), await codeOf(staged.mint.next('k', call))]).toEqual([
      'KEY_CONFLICT',
      'KEY_CONFLICT',
    ]);
    await work(staged);
    await revise({ shards: undefined });
    return { ...staged, generator };
  }

  it('goes on afterwards with no repeat, in the generators that it had too', async () => {
    const { mint, given, generator } = await whileUnreadable(() => {});
    expect(repeats([...given, ...(await mint.take('k', COUNT, call)), await generator.next()])).toBe(0);
  });

  if (definition.kind === 'snowflake') return;
  it('still knows afterwards how far its counter was', async () => {
    const { mint } = await whileUnreadable(({ data }) => {
      for (const row of data('a').counters.values()) row.value = 0n;
    });
    expect(await codeOf(mint.next('k', call))).toBe(FENCED);
  });
});
