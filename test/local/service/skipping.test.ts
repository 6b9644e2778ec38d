// What a request for ranges skips with `after` is gone as surely as what it gets.
import { expect, it } from 'vitest';
import { Rig } from '../../harness/rig.js';
import { call } from '../../harness/service.js';

const token = 'a-token-with-a-limit';

async function start(idsPerMinute) {
  const rig = new Rig();
  const tokens = [{ name: 'app', token, role: 'mint', limits: { idsPerMinute } }];
  const { url } = await rig.serve({ keys: { k: { scoped: true, max: 999_999, step: 1 } }, server: { tokens } });
  const oneAfter = (after) => call(url, `POST /v1/ranges/k?scope=a&count=1&after=${after}`, { token });
  return { rig, oneAfter };
}

it("counts what is skipped against the token's limit", async () => {
  const { oneAfter } = await start(60);
  expect((await oneAfter(55)).body.ranges).toEqual([{ first: '56', last: '56' }]);
  expect((await oneAfter(56 + 55)).status).toBe(429);
  expect((await oneAfter(56)).body.ranges).toEqual([{ first: '57', last: '57' }]);
});

it('refuses a skip that no wait could make room for', async () => {
  const { oneAfter } = await start(60);
  const { status, body } = await oneAfter(900);
  expect([status, body.detail]).toEqual([400, expect.stringMatching(/^after: .*900.*advance/)]);
  expect((await oneAfter(0)).body.ranges).toEqual([{ first: '1', last: '1' }]);
});

it('charges nothing for a skip that fails', async () => {
  const { rig, oneAfter } = await start(60);
  rig.before = (method) => (method === 'reserve' ? Promise.reject(new Error('connection refused')) : undefined);
  expect((await oneAfter(55)).status).toBe(503);

  rig.startStore();
  const statuses = [];
  await expect.poll(async () => statuses[statuses.push((await oneAfter(55)).status) - 1]).toBe(200);
  expect(statuses).not.toContain(429);
});
