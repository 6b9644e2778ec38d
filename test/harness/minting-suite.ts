import { describe, it } from 'vitest';
import { expectRising, failure, gate, outcome, Rig, sleep, span, times } from './rig.js';

export const CITIZENS = {
  kind: 'template',
  pattern: '{region:6}{date:yyyyMMdd}{seq:3}{check:mod11-2}',
  timeZone: 'Asia/Shanghai',
};
export const INVOICES = { kind: 'template', pattern: '{tenant}-{date:yyyy}-{seq:6}', strict: true };

/**
 * What the library and the client must both do. `start(rig, options)` gives one of them, with the library's options.
 * `mintsAll` is for a client that mints snowflakes and scoped keys in its own process.
 */
export function mintingSuite(start, { isRemote = false, mintsAll = false } = {}) {
  const test = (title, options, body) =>
    it.concurrent(title, async ({ expect, onTestFinished }) => {
      const { now, ...rest } = options;
      const rig = new Rig({ now, onFinished: onTestFinished });
      await body({ ids: await start(rig, rest), rig, expect, another: () => start(rig, rest) });
    });

  describe('sequence keys', () => {
    test('give strings, bigints and numbers from one counter', { keys: ['orders'] }, async ({ ids, expect }) => {
      expect(await ids.next('orders')).toBe('1');
      expect(await ids.take('orders', 3)).toEqual(['2', '3', '4']);
      expect(await ids.next('orders', { as: 'bigint' })).toBe(5n);
      const orders = await ids.generator('orders', { as: 'number' });
      expect(orders.tryNext()).toBe(6);
      expect(await orders.next()).toBe(7);
      expect(await orders.take(1000)).toEqual(times(1000, (i) => 8 + i));
      expect(await ids.take('orders', 2, { as: 'bigint' })).toEqual([1008n, 1009n]);
      expect(await ids.next('orders', { as: undefined, params: {} })).toBe('1010');
    });

    test('are independent', { keys: ['a', 'b'] }, async ({ ids, expect }) => {
      expect([await ids.next('a'), await ids.next('a'), await ids.next('b')]).toEqual(['1', '2', '1']);
    });

    const names = [
      'constructor',
      '__proto__',
      'toString',
      'then',
      '订单',
      'заказ.v2:eu-1',
      'हिन्दी',
      '_',
      '7',
      '单'.repeat(128),
    ];
    test('work under any lawful name', { keys: names }, async ({ ids, expect }) => {
      for (const name of names) expect(await ids.take(name, 2), name).toEqual(['1', '2']);
    });

    test('may start at 0', { keys: { k: { start: 0 } } }, async ({ ids, expect }) => {
      expect(await ids.take('k', 3, { as: 'number' })).toEqual([0, 1, 2]);
    });

    test('fill a generator before handing it over', { keys: ['a'] }, async ({ ids, rig, expect }) => {
      await (await rig.open()).keys.create('late');
      const late = await ids.generator('late');
      expect(times(3, () => late.tryNext())).toEqual(['1', '2', '3']);
    });

    test('give undefined from tryNext when dry, and skip nothing', { keys: { k: { step: 10 } } }, async ({
      ids,
      expect,
    }) => {
      const k = await ids.generator('k');
      const drained = [];
      for (let id = k.tryNext(); id !== undefined; id = k.tryNext()) drained.push(id);
      expect([...drained, await k.next()]).toEqual(span(1, drained.length + 1));
    });

    test('print every ID right across changes in length', { keys: { k: { start: 990 } } }, async ({ ids, expect }) => {
      const minted = [];
      while (minted.length < 12_000) minted.push(await ids.next('k'));
      expect(minted).toEqual(span(990, 12_000));
    });

    test('give a million in one call', { keys: ['k'] }, async ({ ids, expect }) => {
      const minted = await ids.take('k', 1_000_000, { as: 'number' });
      expect(minted.length).toBe(1_000_000);
      expectRising(minted);
    });

    test('serve concurrent callers in order', { keys: { k: { step: 7 } } }, async ({ ids, expect }) => {
      const calls = times(200, (i) => (i % 3 ? ids.next('k') : ids.take('k', 5)));
      const minted = (await Promise.all(calls)).flat();
      expect(minted).toEqual(span(1, minted.length));
    });

    test('rise and never meet on several lanes', { tables: 4, keys: { k: { step: 10 } } }, async ({
      ids,
      another,
      expect,
    }) => {
      const mint = async (source) => {
        const minted = [];
        while (minted.length < 20_000) minted.push(await source.next('k'), ...(await source.take('k', 24)));
        return minted;
      };
      const lists = await Promise.all([mint(ids), mint(await another())]);
      lists.forEach(expectRising);
      expect(new Set(lists.flat()).size).toBe(40_000);
    });

    for (const strict of [false, true]) {
      const keys = (definition) => ({ keys: { k: { ...definition, strict } } });
      const kind = strict ? ', strict' : '';

      test(`are exact past 2^53${kind}`, keys({ start: '9007199254740990', step: 3 }), async ({ ids, expect }) => {
        expect(await ids.take('k', 12)).toEqual(span('9007199254740990', 12));
      });

      test(`are exact up to 2^63 - 1${kind}`, keys({ start: 2n ** 63n - 3n }), async ({ ids, expect }) => {
        expect(await ids.take('k', 3)).toEqual(span(2n ** 63n - 3n, 3));
        await failure(ids.next('k'), 'EXHAUSTED', '9223372036854775807');
      });

      test(`never round a number${kind}`, keys({ start: 2 ** 53 - 2 }), async ({ ids, expect }) => {
        expect(await ids.take('k', 2, { as: 'number' })).toEqual([2 ** 53 - 2, 2 ** 53 - 1]);
        await failure(ids.next('k', { as: 'number' }), 'NOT_SAFE_INTEGER', 'bigint');
        await failure(ids.take('k', 2, { as: 'number' }), 'NOT_SAFE_INTEGER');
        expect(await ids.next('k', { as: 'bigint' })).toBeGreaterThanOrEqual(2n ** 53n);
      });

      const nearTheEnd = keys({ start: 2147483640, max: 2147483647 });
      test(`give every last value, then EXHAUSTED${kind}`, nearTheEnd, async ({ ids, expect }) => {
        for (const id of span(2147483640, 8)) expect(await ids.next('k')).toBe(id);
        expect((await failure(ids.next('k'), 'EXHAUSTED', '"k"', '2147483647', 'max')).retryable).toBe(false);
        await failure(ids.next('k'), 'EXHAUSTED');
      });

      test(`lose nothing to a take of more than is left${kind}`, keys({ max: 8 }), async ({ ids, expect }) => {
        await failure(ids.take('k', 9), 'EXHAUSTED');
        expect(await ids.take('k', 8)).toEqual(span(1, 8));
      });

      test(`share the last values among concurrent callers${kind}`, keys({ max: 20 }), async ({ ids, expect }) => {
        const calls = [ids.take('k', 21), ...times(30, () => ids.next('k'))];
        expect(await Promise.all(calls.map(outcome))).toEqual([
          'EXHAUSTED',
          ...span(1, 20),
          ...times(10, () => 'EXHAUSTED'),
        ]);
      });

      test(
        `give a whole small key in a few reservations${kind}`,
        // A server gives one request no more of a small key than its step.
        keys({ max: 50_000, ...(isRemote && { step: 49_000 }) }),
        async ({ ids, rig, expect }) => {
          expect(new Set(await ids.take('k', 49_000)).size).toBe(49_000);
          expect(rig.reservations('k').length).toBeLessThan(10);
        },
      );

      test(`carry on when max rises${kind}`, keys({ max: 2 }), async ({ ids, rig, expect }) => {
        await ids.take('k', 2);
        await failure(ids.next('k'), 'EXHAUSTED');
        await (await rig.open()).keys.update('k', { max: 5 });
        await expect.poll(() => outcome(ids.next('k'))).toBe('3');
      });
    }
  });

  describe('strict keys', () => {
    const strict = { keys: { k: { strict: true } } };

    test('rise across processes, and hold nothing', { ...strict, tables: 3 }, async ({ ids, another, expect }) => {
      const other = await another();
      const minted = [];
      for (let i = 0; i < 20; i++) minted.push(await (i % 2 ? ids : other).next('k'));
      expect(minted).toEqual(span(1, 20));
      expect((await ids.generator('k')).tryNext()).toBeUndefined();
    });

    test('share commits among concurrent callers', strict, async ({ ids, rig, expect }) => {
      expect(await Promise.all(times(500, () => ids.next('k')))).toEqual(span(1, 500));
      expect(rig.reservations('k').length).toBeLessThan(5);
    });

    test(
      'never serve a caller from a reservation made before it called',
      strict,
      async ({ ids, rig, another, expect }) => {
        const other = await another();
        const [committed, reply] = [gate(), gate()];
        rig.after = (method, _, request) => {
          if (method !== 'reserve' || request.count === 0n) return;
          rig.after = () => undefined;
          committed.open();
          return reply.opened;
        };
        const early = ids.next('k');
        await committed.opened;
        const between = await other.next('k');
        const late = ids.next('k');
        reply.open();
        expect([await early, between, await late]).toEqual(['1', '2', '3']);
      },
    );
  });

  describe('snowflake keys', () => {
    const keys = { events: { kind: 'snowflake' }, safe: { kind: 'snowflake', layout: 'js-safe' } };

    test('rise, and decode to their time, node and sequence', { keys, node: 5 }, async ({ ids, rig, expect }) => {
      const before = rig.nowMs();
      const id = await ids.next('events');
      const decoded = await ids.decode('events', id);
      expect(decoded).toEqual({
        kind: 'snowflake',
        time: expect.any(Date),
        node: mintsAll ? expect.toSatisfy((node) => node >= 512) : 5,
        sequence: Number(BigInt(id) % 4096n),
      });
      expect(decoded.time.getTime()).toBe(Date.UTC(2026, 0) + Number(BigInt(id) >> 22n));
      expect(decoded.time.getTime()).toBeGreaterThan(before - 1000);
      expect(decoded.time.getTime()).toBeLessThan(rig.nowMs() + 1000);
      expect(await ids.decode('events', BigInt(id))).toEqual(decoded);
      expectRising([id, ...(await ids.take('events', 250_000)), await ids.next('events', { as: 'bigint' })]);
    });

    test('carry the time of the call, not of an earlier one', { keys }, async ({ ids, rig, expect }) => {
      const events = await ids.generator('events');
      await Promise.all(times(50, () => events.next()));
      rig.skip(30_000);
      const before = rig.nowMs();
      const time = async () => (await ids.decode('events', await events.next())).time.getTime();
      // A client's own clock has not skipped, and it reads the store's at each renewal.
      if (mintsAll) await expect.poll(time).toBeGreaterThan(before - 1000);
      else expect(await time()).toBeGreaterThan(before - 1000);
    });

    test('lie within the bounds of their time, and of no other', { keys: { ...keys, orders: {} } }, async ({
      ids,
      expect,
    }) => {
      const id = await ids.next('events', { as: 'bigint' });
      const { time } = await ids.decode('events', id);
      const { first, last } = await ids.bounds('events', { from: time, to: time.toISOString() });
      expect([BigInt(first), BigInt(last)]).toEqual([(id >> 22n) << 22n, id | (2n ** 22n - 1n)]);
      await failure(ids.bounds('events', { from: time }), 'INVALID_ARGUMENT', 'to');
      await failure(ids.bounds('orders', { from: time, to: time }), 'INVALID_ARGUMENT', 'snowflake');
    });

    test('come as numbers only if they fit', { keys }, async ({ ids, expect }) => {
      const id = await ids.next('safe', { as: 'number' });
      expect(Number.isSafeInteger(id)).toBe(true);
      expect((await ids.decode('safe', id)).node > 0).toBe(mintsAll);
      await failure(ids.next('events', { as: 'number' }), 'NOT_SAFE_INTEGER');
    });

    const discord = { keys: { k: { kind: 'snowflake', layout: 'discord' } } };
    test('decode an ID that another system made', discord, async ({ ids, expect }) => {
      const time = new Date('2016-04-30T11:18:25.796Z');
      expect(await ids.decode('k', '175928847299117063')).toEqual({ kind: 'snowflake', time, node: 32, sequence: 7 });
    });

    test('refuse to decode what is no ID', { keys: { ...keys, orders: {} } }, async ({ ids }) => {
      for (const id of ['', 'abc', '-1', '1.5', '..', 2n ** 63n, 2 ** 60, null, undefined]) {
        await failure(ids.decode('events', id), 'INVALID_ARGUMENT', /^id: /);
      }
      await failure(ids.decode('orders', '1'), 'INVALID_ARGUMENT', 'sequence');
    });

    const slow = { keys: { k: { kind: 'snowflake', layout: { unitMs: 100, sequenceBits: 2 } } }, timeoutMs: 20_000 };
    test('refuse a count that the layout cannot give in time, and serve the others', slow, async ({ ids, expect }) => {
      const [large, small] = [ids.take('k', 900), ids.next('k')];
      await failure(large, 'INVALID_ARGUMENT', 'count', '900');
      expect(await small).toMatch(/^\d+$/);
    });
  });

  describe('template keys', () => {
    const born = (region, date) => ({ params: { region, date } });

    test('print resident IDs for a given day or today', { keys: { CITIZENS }, now: '2026-03-01T16:30:00Z' }, async ({
      ids,
      expect,
    }) => {
      expect((await ids.take('CITIZENS', 2, born('110105', '1949-12-31')))[1]).toBe('11010519491231002X');
      expect(await ids.next('CITIZENS', born(110105))).toMatch(/^11010520260302001[\dX]$/);
      expect(await ids.decode('CITIZENS', '11010519491231002X')).toEqual({
        kind: 'template',
        fields: { region: '110105', date: '19491231', seq: '002', check: 'X' },
      });
      await failure(ids.decode('CITIZENS', '110105194912310021'), 'INVALID_ARGUMENT', 'check character');
      await failure(ids.decode('CITIZENS', '1101051949'), 'INVALID_ARGUMENT', 'pattern');
    });

    test('stop at the last serial of a region and day, while others carry on', { keys: { CITIZENS } }, async ({
      ids,
      expect,
    }) => {
      const next = (region, date = '2026-12-25') => ids.next('CITIZENS', born(region, date));
      await Promise.all(times(997, () => next('110105')));
      const last = await Promise.all(
        [...times(4, () => next('110105')), next('110106'), next('110105', '2026-12-26')].map(outcome),
      );
      expect(last.map((id) => id.slice(0, 17))).toEqual([
        '11010520261225998',
        '11010520261225999',
        'EXHAUSTED',
        'EXHAUSTED',
        '11010620261225001',
        '11010520261226001',
      ]);
    });

    const invoices = { keys: { INVOICES }, now: '2026-06-01' };
    test('count each tenant apart, in either case, and print it as given', invoices, async ({ ids, expect }) => {
      const minted = [];
      for (const tenant of ['acme', 'ACME', 'zeta', 'acme'])
        minted.push(await ids.next('INVOICES', { params: { tenant } }));
      expect(minted).toEqual(['acme-2026-000001', 'ACME-2026-000002', 'zeta-2026-000001', 'acme-2026-000003']);
    });

    test('bind a generator to its parameters as they were', invoices, async ({ ids, expect }) => {
      const params = { tenant: 'acme' };
      const acme = await ids.generator('INVOICES', { params });
      params.tenant = 'zeta';
      expect([await acme.next(), ...(await acme.take(1))]).toEqual(['acme-2026-000001', 'acme-2026-000002']);
    });

    const monthly = {
      keys: { k: { kind: 'template', pattern: 'INV/{date:yyyy/MM}/{seq:4}' } },
      now: '2026-03-31T12:00:00Z',
    };
    test('follow a given date in both the text and the counter', monthly, async ({ ids, expect }) => {
      const minted = [];
      for (const date of [undefined, '2026-04-01', '2026-02-28', '2026-03-01', undefined, '2026-02-01']) {
        minted.push(await ids.next('k', { params: { date } }));
      }
      const expected = ['03/0001', '04/0001', '02/0001', '03/0002', '03/0003', '02/0002'];
      expect(minted).toEqual(expected.map((tail) => `INV/2026/${tail}`));
      expect((await ids.decode('k', minted[0])).fields).toEqual({ date: '2026/03', seq: '0001' });
    });

    const stamped = { keys: { k: { kind: 'template', pattern: '{timestamp}{node:4}{seq}' } }, node: 42 };
    test('print a timestamp, the node and a rising counter', stamped, async ({ ids, rig, expect }) => {
      const before = rig.nowMs();
      const minted = await ids.take('k', 12);
      expect(minted.map((id) => id.slice(13))).toEqual(span(1, 12).map((seq) => `0042${seq}`));
      const { timestamp } = (await ids.decode('k', minted[0])).fields;
      expect(Number(timestamp)).toBeGreaterThan(before - 1000);
      expect(Number(timestamp)).toBeLessThan(rig.nowMs() + 1000);
    });

    const scrambled = { keys: { k: { kind: 'template', pattern: '{seq:10:scrambled}{check:luhn}' } } };
    test('scramble order numbers alike in every process', scrambled, async ({ ids, another, expect }) => {
      const minted = [...(await ids.take('k', 500)), ...(await (await another()).take('k', 500))];
      expect(new Set(minted).size).toBe(1000);
      expect(minted.filter((id) => !/^\d{11}$/.test(id))).toEqual([]);
      const rises = minted.filter((id, i) => id > minted[i - 1]).length;
      expect(Math.abs(rises - 500)).toBeLessThan(100);
      expect((await ids.decode('k', minted[0])).fields).toEqual({ seq: minted[0].slice(0, 10), check: minted[0][10] });
    });

    const odd = { keys: { k: { kind: 'template', pattern: '{{订单 "a"&b=%2F?#}}{constructor}/{seq}' } } };
    test('keep braces and any other text as it is', odd, async ({ ids, expect }) => {
      const id = await ids.next('k', { params: { constructor: 'x' } });
      expect(id).toBe('{订单 "a"&b=%2F?#}x/1');
      expect((await ids.decode('k', id)).fields).toEqual({ constructor: 'x', seq: '1' });
    });

    test('point at a bad parameter, and lose no ID', { keys: { CITIZENS } }, async ({ ids, expect }) => {
      const cases = [
        [undefined, 'params.region', 'missing'],
        [{ region: '11010' }, 'params.region', '"11010"', 'exactly 6'],
        [{ region: '1101050' }, 'params.region', 'exactly 6'],
        [{ region: '11010-' }, 'params.region', 'letters and digits'],
        [{ region: '１１０１０５' }, 'params.region', 'ASCII'],
        [{ region: null }, 'params.region', 'null'],
        [{ region: '110105', shop: '1' }, 'no parameter "shop"'],
        [{ regoin: '110105' }, 'Did you mean "region"'],
        [{ region: '110105', date: '2026-02-30' }, 'params.date', '2026-02-30', 'exists'],
        [{ region: '110105', date: '25/12/2026' }, 'params.date', '2026-12-25'],
        ['110105', 'params', 'map'],
      ];
      for (const [params, ...parts] of cases) {
        await failure(ids.next('CITIZENS', { params }), 'INVALID_ARGUMENT', ...parts);
        await failure(ids.generator('CITIZENS', { params }), 'INVALID_ARGUMENT', ...parts);
      }
      await failure(ids.next('CITIZENS', { ...born('110105'), as: 'bigint' }), 'INVALID_ARGUMENT', 'as', 'text');
      expect((await ids.next('CITIZENS', born('110105'))).slice(14, 17)).toBe('001');
    });
  });

  describe('scoped keys', () => {
    const UUID = '0b9f6c1e-7a53-4d0c-9a41-2f6f3f0f8e11';
    const ODD = ['a/b', 'a&scope=b', 'a+b', 'a b', 'a%20b', 'a ', "'; --", '\u00e9', 'e\u0301', '😀'.repeat(128)];

    for (const strict of [false, true]) {
      const keys = { k: { scoped: true, strict } };
      test(`count each scope by itself${strict ? ', strict' : ''}`, { keys }, async ({ ids, expect }) => {
        const minted = [];
        for (const scope of [UUID, UUID, 'kZ', 'Kz']) minted.push(await ids.next('k', { scope }));
        expect(minted).toEqual(['1', '2', '1', '1']);

        const all = await Promise.all(ODD.map((scope) => ids.take('k', 2, { scope, as: 'number' })));
        expect(all).toEqual(ODD.map(() => [1, 2]));
        const kZ = await ids.generator('k', { scope: 'kZ', as: 'bigint' });
        expect([kZ.tryNext() ?? (await kZ.next()), ...(await kZ.take(2))]).toEqual([2n, 3n, 4n]);
      });
    }

    const keys = {
      k: { scoped: true },
      invoices: { kind: 'template', pattern: 'INV-{seq:6}', scoped: true },
      plain: {},
      strict: { strict: true },
      events: { kind: 'snowflake' },
      printed: { kind: 'template', pattern: 'P{seq}' },
    };

    test('do not print the scope', { keys }, async ({ ids, expect }) => {
      const minted = [];
      for (const scope of ['acme-corp', 'org_2abc', 'acme-corp']) minted.push(await ids.next('invoices', { scope }));
      expect(minted).toEqual(['INV-000001', 'INV-000001', 'INV-000002']);
    });

    test('need a good scope on every call, and other keys refuse one', { keys }, async ({ ids, expect }) => {
      const refused = (key, options, ...parts) => {
        const calls = [ids.next(key, options), ids.take(key, 2, options), ids.generator(key, options)];
        return Promise.all(calls.map((call) => failure(call, 'INVALID_ARGUMENT', ...parts)));
      };
      for (const key of ['k', 'invoices']) {
        await refused(key, undefined, 'scope', 'every call');
        for (const scope of ['', 'a'.repeat(129), 'a\n', '\ud800', null]) await refused(key, { scope }, '1 to 128');
      }
      await refused('k', { scope: 'a', params: { b: 1 } }, 'not a template');
      for (const key of ['plain', 'strict', 'events', 'printed']) await refused(key, { scope: 'a' }, 'not scoped');
      expect([await ids.next('k', { scope: 'a' }), await ids.next('plain')]).toEqual(['1', '1']);
    });

    test('never meet in one scope on several lanes', { keys, tables: 3 }, async ({ ids, another, expect }) => {
      const mint = async (source, scope) => {
        const minted = [];
        while (minted.length < 300) minted.push(...(await source.take('k', 10, { scope })));
        expectRising(minted);
        return minted.map((id) => `${scope} ${id}`);
      };
      const other = await another();
      const lists = await Promise.all([mint(ids, 'a'), mint(ids, 'b'), mint(other, 'a'), mint(other, 'b')]);
      expect(new Set(lists.flat()).size).toBe(1200);
    });

    const holding = { keys: { k: { scoped: true, step: 1000 } } };
    test("follow one scope's advance, and a retirement", holding, async ({ ids, rig, expect }) => {
      const [a, b] = [await ids.generator('k', { scope: 'a' }), await ids.generator('k', { scope: 'b' })];
      expect([await a.next(), await b.next()]).toEqual(['1', '1']);
      const admin = await rig.open();
      await admin.keys.advance('k', 400, { scope: 'a' });
      // A client that holds ranges has one term for all the key's scopes.
      await expect.poll(() => a.next(), { interval: 100 }).toBe(mintsAll ? '1001' : '401');
      expect(await b.next()).toBe(mintsAll ? '1001' : '2');

      await admin.keys.retire('k');
      await expect.poll(() => outcome(b.next()), { interval: 100 }).toBe('KEY_RETIRED');
    });
  });

  describe('business numbers', () => {
    const fiscal = { kind: 'template', pattern: 'INV/{date:FF-NN}/{seq:4}', yearStart: 4, timeZone: 'Asia/Kolkata' };
    const series = {
      kind: 'template',
      pattern: '{series:text}-{who:shared}-{seq:3+:base36}',
      maxLength: 24,
      max: 9999,
    };
    const keys = { fiscal, series };

    test("read a Date or an ISO time in the key's time zone", { keys }, async ({ ids, expect }) => {
      const dates = ['2026-12-31', new Date('2027-03-31T18:29:59.999Z'), '2027-04-01T02:30:00+08:00'];
      const minted = [];
      for (const date of dates) minted.push(await ids.next('fiscal', { params: { date } }));
      expect(minted).toEqual(['INV/26-27/0001', 'INV/26-27/0002', 'INV/27-28/0001']);
    });

    test('take text in any script, within maxLength, and decode it', { keys }, async ({ ids, expect }) => {
      const next = (series, who) => ids.next('series', { params: { series, who } });
      await failure(next('ΤΠΥ', 'A'.repeat(20)), 'INVALID_ARGUMENT', 'maxLength');
      expect([await next('ΤΠΥ', 'AB'), await next('ΤΠΥ', 'CD')]).toEqual(['ΤΠΥ-AB-001', 'ΤΠΥ-CD-002']);
      expect((await ids.decode('series', 'ΤΠΥ-CD-00z')).fields).toEqual({ series: 'ΤΠΥ', who: 'CD', seq: '00Z' });
    });
  });

  describe('custom keys', () => {
    const strategies = {
      legacy: ({ timestamp, node, index }) => `${typeof timestamp}:${node}:${typeof index}:${index}`,
      throws: () => {
        throw new Error('no such shard');
      },
      number: ({ index }) => Number(index),
      promise: async () => Promise.reject(new Error('late')),
    };
    const names = [...Object.keys(strategies), 'absent', 'toString'];
    const keys = Object.fromEntries(names.map((strategy) => [strategy, { kind: 'custom', strategy }]));

    test('print with the strategy, and fail alone when it does', { keys, strategies, node: 3 }, async ({
      ids,
      expect,
    }) => {
      await failure(ids.next('throws'), 'STRATEGY_FAILED', '"throws"', 'no such shard');
      await failure(ids.next('number'), 'STRATEGY_FAILED', 'text');
      await failure(ids.next('promise'), 'STRATEGY_FAILED', 'a promise');
      await failure(ids.next('absent'), 'STRATEGY_FAILED', '"absent"', 'strategies');
      await failure(ids.next('toString'), 'STRATEGY_FAILED', 'missing');
      expect(await ids.take('legacy', 2)).toEqual(['number:3:bigint:1', 'number:3:bigint:2']);
      await failure(ids.decode('legacy', 'x'), 'INVALID_ARGUMENT', 'custom');
    });
  });

  describe('bad input', () => {
    const keys = { orders: {}, strict: { strict: true }, events: { kind: 'snowflake' } };

    test('is refused by name, and loses no ID', { keys }, async ({ ids, expect }) => {
      for (const key of Object.keys(keys)) {
        const generator = await ids.generator(key);
        for (const count of [0, -1, 1.5, 1e9, 1_000_001, Number.NaN, '3', 3n, undefined]) {
          await failure(ids.take(key, count), 'INVALID_ARGUMENT', 'count', `${count}`, '1 to 1000000');
          await failure(generator.take(count), 'INVALID_ARGUMENT', 'count');
        }
        await failure(ids.next(key, { as: 'int' }), 'INVALID_ARGUMENT', 'as', '"int"', 'bigint');
        await failure(ids.next(key, { param: {} }), 'INVALID_ARGUMENT', 'Did you mean "params"');
        await failure(ids.next(key, 'bigint'), 'INVALID_ARGUMENT', '"bigint"');
        await failure(ids.next(key, { params: { a: '1' } }), 'INVALID_ARGUMENT', 'not a template');
      }
      expect([await ids.next('orders'), await ids.next('strict')]).toEqual(['1', '1']);
    });

    test('in a name is a rejection from every method', { keys }, async ({ ids }) => {
      for (const name of ['', 'orders ', 'a/b', '../x', '-a', '.a', ':a', 'a\n', 'a'.repeat(129), 7, null, undefined]) {
        const calls = [ids.next(name), ids.take(name, 1), ids.generator(name), ids.decode(name, '1')];
        await Promise.all(calls.map((call) => failure(call, 'INVALID_ARGUMENT', 'not a key name')));
      }
    });

    test('in the form of an unknown key gets a hint, and creates nothing', { keys }, async ({ ids, rig, expect }) => {
      await failure(ids.next('ordres'), 'UNKNOWN_KEY', 'Did you mean "orders"');
      await failure(ids.next('Orders'), 'UNKNOWN_KEY', 'Did you mean "orders"');
      await failure(ids.take('constructor', 2), 'UNKNOWN_KEY', 'idmint keys create constructor');
      await failure(ids.generator('users'), 'UNKNOWN_KEY');
      await failure(ids.decode('users', '1'), 'UNKNOWN_KEY');
      expect((await (await rig.open()).keys.list()).length).toBe(3);
    });
  });

  describe('changes by another process', () => {
    test('make a new key work at once, even just after it was unknown', {}, async ({ ids, rig, expect }) => {
      const admin = await rig.open();
      for (const name of times(40, (i) => `key${i}`)) {
        await failure(ids.next(name), 'UNKNOWN_KEY');
        await admin.keys.create(name, { start: 7 });
        expect(await ids.next(name)).toBe('7');
      }
    });

    test('lift a running process above an advance', { keys: ['k'] }, async ({ ids, rig, expect }) => {
      const k = await ids.generator('k', { as: 'number' });
      await (await rig.open()).keys.advance('k', 50_000);
      const seen = [];
      await expect.poll(async () => seen[seen.push(await k.next()) - 1], { interval: 100 }).toBe(50_001);
      // It did not get there by running dry.
      expect(seen.at(-2) ?? 0).toBeLessThan(400);
    });

    test('drop only what an advance rules out', { keys: ['k'] }, async ({ ids, rig, expect }) => {
      await ids.next('k');
      await (await rig.open()).keys.advance('k', 400);
      await expect.poll(() => ids.next('k'), { interval: 100 }).toBe('401');
    });

    for (const [kind, definition] of Object.entries({
      sequence: {},
      strict: { strict: true },
      snowflake: { kind: 'snowflake' },
    })) {
      test(`stop a retired ${kind} key, and revive it above all it gave`, { keys: { k: definition } }, async ({
        ids,
        rig,
        expect,
      }) => {
        const admin = await rig.open();
        const k = await ids.generator('k');
        const minted = [await k.next()];
        const attempt = () => outcome(k.next().then((id) => minted.push(id) && 'minted'));
        await admin.keys.retire('k');
        await expect.poll(attempt, { interval: 100 }).toBe('KEY_RETIRED');
        await expect.poll(() => outcome(ids.generator('k'))).toBe('KEY_RETIRED');
        await failure(() => k.tryNext(), 'KEY_RETIRED', 'idmint keys create k');
        expect(minted.length).toBeLessThan(400);
        await admin.keys.create('k');
        await expect.poll(attempt).toBe('minted');
        expectRising(minted);
      });
    }
  });

  describe('a slow or failing store', () => {
    test('serves a burst of callers with one refill in flight', { keys: { k: { step: 10 } } }, async ({
      ids,
      rig,
      expect,
    }) => {
      let [inFlight, most] = [0, 0];
      await ids.generator('k');
      rig.before = async (method) => {
        if (method === 'reserve') most = Math.max(most, ++inFlight);
        await sleep(50);
        if (method === 'reserve') inFlight--;
      };
      const minted = await Promise.all(times(1000, () => ids.next('k')));
      expectRising(minted);
      // A server refills its own buffer beside its client's.
      expect(most).toBeLessThanOrEqual('status' in ids ? 1 : 2);
      expect(rig.reservations('k').length).toBeLessThan(10);
    });

    test('keeps IDs rising when every second reply is late', { keys: { k: { step: 50, maxStep: 50 } } }, async ({
      ids,
      rig,
      expect,
    }) => {
      let replies = 0;
      rig.after = (method) => method === 'reserve' && replies++ % 2 === 0 && sleep(200);
      const minted = [];
      while (minted.length < 500) minted.push(await ids.next('k'));
      expectRising(minted);
      expect(replies).toBeGreaterThanOrEqual(9);
    });

    test('leaves a gap where a reply was lost', { keys: { k: { strict: true } } }, async ({ ids, rig, expect }) => {
      await ids.next('k');
      rig.after = (method) => {
        if (method !== 'reserve') return;
        rig.after = () => undefined;
        throw new Error('connection reset');
      };
      expect(await ids.next('k')).toBe('3');
    });

    for (const [fault, before] of Object.entries({
      refuses: () => Promise.reject(new Error('refused')),
      hangs: () => gate().opened,
    })) {
      const options = { keys: { k: { step: 10 }, strict: { strict: true } }, timeoutMs: 1500 };
      test(`gives typed errors while it ${fault}, and then recovers`, options, async ({ ids, rig, expect }) => {
        const minted = [];
        const attempt = () => outcome(ids.next('k').then((id) => minted.push(id) && 'minted'));
        await expect.poll(attempt).toBe('minted');
        rig.before = before;
        while ((await attempt()) === 'minted');
        expect(minted.length).toBeGreaterThanOrEqual(10);
        const calls = [ids.next('k'), ids.take('k', 5), ids.next('strict'), ids.next('unseen')];
        for (const error of await Promise.all(calls.map((call) => failure(call, 'STORE_UNAVAILABLE')))) {
          expect(error.retryable).toBe(true);
        }
        rig.startStore();
        await expect.poll(attempt).toBe('minted');
        await expect.poll(() => outcome(ids.next('strict'))).toMatch(/^\d+$/);
        expectRising(minted);
      });
    }

    const twoKeys = { keys: { slow: { step: 1 }, quick: { step: 1 } } };
    test('holds up only the key that is slow', twoKeys, async ({ ids, rig, expect }) => {
      const held = gate();
      const sent = gate();
      rig.before = (method, at) => {
        if (method !== 'reserve' || at.key !== 'slow') return undefined;
        sent.open();
        return held.opened;
      };
      let done = false;
      const slow = ids.take('slow', 100).finally(() => {
        done = true;
      });
      // Rows that are asked for together share a call. What a store does with a locked one of those has its own tests.
      await sent.opened;
      for (let i = 0; i < 5; i++) expect((await ids.take('quick', 100)).length).toBe(100);
      expect(done).toBe(false);
      held.open();
      expectRising(await slow);
    });
  });

  describe('a loop of await next()', () => {
    const keys = {
      sequence: { step: 1e9 },
      snowflake: { kind: 'snowflake' },
      template: { kind: 'template', pattern: 'A{seq}', step: 1e9 },
    };
    for (const key of Object.keys(keys)) {
      it(`lets timers run, on a ${key} key`, async ({ expect }) => {
        const ids = await start(new Rig(), { keys });
        await ids.next(key);
        let [fired, calls] = [0, 0];
        const timer = setInterval(() => fired++, 1);
        while (fired < 5 && calls++ < 20_000_000) await ids.next(key);
        clearInterval(timer);
        expect(fired).toBeGreaterThanOrEqual(5);
      });
    }
  });

  describe('close', () => {
    const keys = {
      k: {},
      strict: { strict: true },
      events: { kind: 'snowflake' },
      text: { kind: 'template', pattern: 'A{seq}' },
    };

    test('fails every later call, old generators too, and may be called again', { keys }, async ({ ids }) => {
      const generators = await Promise.all(Object.keys(keys).map((key) => ids.generator(key)));
      for (const generator of generators) await generator.next();
      await ids[Symbol.asyncDispose]();
      await ids.close();
      for (const key of [...Object.keys(keys), 'unseen']) {
        const calls = [ids.next(key), ids.take(key, 2), ids.generator(key), ids.decode(key, '1')];
        await Promise.all(calls.map((call) => failure(call, 'CLOSED')));
      }
      for (const generator of generators) {
        await failure(() => generator.tryNext(), 'CLOSED');
        await failure(generator.next(), 'CLOSED');
        await failure(generator.take(2), 'CLOSED');
      }
    });

    test('fails the calls that are waiting', { keys }, async ({ ids, rig }) => {
      await Promise.all([ids.generator('k'), ids.generator('strict')]);
      const [reached, held] = [gate(), gate()];
      rig.before = (method) => method === 'reserve' && (reached.open() ?? held.opened);
      const waiting = [ids.take('k', 5000), ids.next('strict')].map((call) => failure(call, 'CLOSED'));
      await reached.opened;
      const closing = ids.close();
      await Promise.all(waiting);
      held.open();
      await closing;
    });
  });
}
