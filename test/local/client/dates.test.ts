import { expect, it } from 'vitest';
import { Rig } from '../../harness/rig.js';
import { Traffic } from './traffic.js';

it("shares a request among calls whose times fall on one day in the key's zone", async () => {
  const rig = new Rig();
  const k = { kind: 'template', pattern: '{date:yyyyMMdd}-{seq}', timeZone: 'Asia/Kolkata' };
  const { url } = await rig.serve({ keys: { k } });
  const traffic = new Traffic();
  const client = rig.connect({ urls: [url], fetch: traffic.fetch });
  await client.decode('k', '20261229-1');

  const dates = [new Date('2026-12-29T18:29Z'), '2026-12-28T18:30Z', '2026-12-29T23:59', new Date('2026-12-29T18:30Z')];
  const ids = await Promise.all(dates.map((date) => client.next('k', { params: { date } })));
  expect(ids).toEqual(['20261229-1', '20261229-2', '20261229-3', '20261230-1']);
  expect(traffic.counts('ids')).toEqual([3, 1]);
});
