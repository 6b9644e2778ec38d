// The protocol by which a caller in any language holds ranges.
import { expect, it } from 'vitest';
import { repair } from '../../../src/engine/operations.js';
import { failure, Rig } from '../../harness/rig.js';
import { call } from '../../harness/service.js';

const TEXT = { accept: 'text/plain; errors=text' };
const keys = {
  orders: { step: 500, runwaySeconds: 60 },
  days: { scoped: true, step: 10 },
  strict: { strict: true },
  events: { kind: 'snowflake' },
  dated: { kind: 'template', pattern: '{r}{date:yyyyMM}-{seq:6}', step: 10 },
  hidden: { kind: 'template', pattern: '{seq:6:scrambled}', step: 10 },
};

async function start(server) {
  const rig = new Rig();
  const { url, engine } = await rig.serve({ keys, server });
  const post = async (path, options) => (await call(url, `POST /v1/${path}`, options)).body;
  const termOf = async (key) => (await post('watch', { body: { keys: [key] } })).keys[0].term;
  return { rig, url, engine, post, termOf };
}

it('gives a range the term that a poll of any server gives, and echoes the nonce', async () => {
  const { rig, post, termOf } = await start();
  const other = await rig.serve();
  const term = await termOf('orders');

  expect(await post('ranges/orders?count=5&nonce=a-B_1')).toEqual({
    ranges: [{ first: '1', last: '5' }],
    counter: '',
    term,
    nonce: 'a-B_1',
  });
  expect((await call(other.url, 'POST /v1/ranges/orders')).body.term).toBe(term);
});

it('changes the term at each thing that ends a range, and at nothing else', async () => {
  const { rig, engine, termOf } = await start();
  const backup = structuredClone(rig.data.counters);
  const terms = new Set();
  async function isNewAfter(work) {
    const before = `${await termOf('orders')} ${await termOf('days')}`;
    await work();
    const after = `${await termOf('orders')} ${await termOf('days')}`;
    return terms.add(before) && !terms.has(after);
  }

  expect(await isNewAfter(() => engine.keys.update('orders', { step: 7 }))).toBe(false);
  expect(await isNewAfter(() => engine.take('orders', 5000))).toBe(false);
  for (const change of [
    () => engine.keys.advance('orders', 9000),
    () => engine.keys.advance('days', 9, { scope: 'a' }),
    () => engine.keys.forget('days', { scope: 'a' }),
    () => engine.keys.retire('orders'),
    () => engine.keys.create('orders'),
    async () => {
      for (const [name, row] of backup) rig.data.counters.set(name, row);
      await failure(engine.take('orders', 100_000), 'STORE_ROLLED_BACK');
    },
    async () => {
      await repair({ store: 'memory:' }, { margin: 10_000n }, rig.platform());
      await expect.poll(() => engine.trust()).not.toEqual(['fenced']);
    },
  ]) {
    expect(await isNewAfter(change), `${change}`).toBe(true);
  }
});

it("names the counter that a template's parameters and time pick", async () => {
  const { post } = await start();
  const ask = (query) => post(`ranges/dated?count=3&param.r=AB&${query}`);

  expect(await ask('at=2031-05-31T23:59:59Z')).toMatchObject({ counter: 'ab/2031/05', ranges: [{ first: '1' }] });
  expect(await ask('param.date=2031-05-01')).toMatchObject({ counter: 'ab/2031/05', ranges: [{ first: '4' }] });
  expect(await ask('at=2031-05-31T23:59:59-01:00')).toMatchObject({ counter: 'ab/2031/06', ranges: [{ first: '1' }] });
  for (const query of ['at=today', 'at=1', 'nonce=a+b', 'param.x=1'])
    expect(await ask(query)).toMatchObject({ code: 'INVALID_ARGUMENT' });
  for (const key of ['strict', 'events', 'hidden']) expect((await post(`ranges/${key}`)).detail).toMatch('Ask for IDs');
});

it('counts a counter that only the time picks against the limit on new counters', async () => {
  const token = 'a-token-with-a-limit';
  const { engine, post } = await start({
    tokens: [{ name: 'app', token, role: 'mint', limits: { newCountersPerMinute: 2 } }],
  });
  await engine.keys.create('yearly', { kind: 'template', pattern: '{date:yyyy}-{seq}', step: 10 });

  const codes = [];
  for (const year of [2040, 2041, 2042])
    codes.push((await post(`ranges/yearly?at=${year}-01-01T00:00:00Z`, { token })).code);
  expect(codes).toEqual([undefined, undefined, 'RATE_LIMITED']);
});

it('speaks plain text, errors included, to a caller with no JSON parser', async () => {
  const { url, engine, post, termOf } = await start();
  const term = await termOf('orders');
  await engine.keys.retire('strict');

  expect(await post('ranges/orders?count=5&nonce=n', { headers: TEXT })).toBe(`nonce n\nterm ${term}\nrange 1 5\n`);
  const body = '\uFEFForders\r\n\r\ndays\nevents\nstrict\nnone\n';
  expect((await post('watch', { headers: TEXT, body })).split('\n')).toEqual([
    `orders ranges ${term} 500 60 9223372036854775807`,
    'days ids',
    'events ids',
    expect.stringMatching(/^strict error KEY_RETIRED Key/),
    expect.stringMatching(/^none error UNKNOWN_KEY There is no key/),
    '',
  ]);
  expect(await post('watch', { headers: TEXT, body: { keys: ['a\nb ranges'] } })).toMatch(
    /^a\?b\?ranges error \w+ .*\n$/,
  );
  expect(await post('watch', { headers: TEXT, body: 'k\n'.repeat(5000) })).toMatch(/^INVALID_ARGUMENT .* at most 1000/);

  const refused = await call(url, 'POST /v1/ids/none', { headers: TEXT });
  expect([refused.status, refused.body]).toEqual([404, expect.stringMatching(/^UNKNOWN_KEY .*\n$/)]);
  expect(await post('ids/none', { headers: { accept: 'text/plain' } })).toMatchObject({ code: 'UNKNOWN_KEY' });
});
