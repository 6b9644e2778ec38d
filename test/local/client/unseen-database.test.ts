import { expect, it, onTestFinished } from 'vitest';
import { repair } from '../../../src/engine/operations.js';
import { startServer } from '../../../src/server/server.js';
import { readServerSettings } from '../../../src/server/settings.js';
import { Rig } from '../../harness/rig.js';
import { freePort } from '../../harness/servers.js';
import { world } from '../../harness/world.js';
import { Traffic } from './traffic.js';

const site = { store: ['a', 'b'] };

it.each(['a', 'b'])('keeps its ranges and node number at a server that never reached repaired %s', async (unseen) => {
  const [stage, rig, traffic] = [world(), new Rig(), new Traffic()];
  async function serve(through) {
    const settings = readServerSettings({ port: await freePort(), drainSeconds: 0 });
    const server = await startServer(await stage.open(site, through), settings, rig.logger);
    onTestFinished(() => server.close());
    return server.url;
  }

  await (await stage.open({ ...site, keys: { k: {}, events: { kind: 'snowflake' } } })).close();
  await repair(site, { margin: 0n }, stage.withoutPauses());
  const whole = await serve();
  const partial = await serve(({ database }, run) => (database === unseen ? Promise.reject(new Error('down')) : run()));

  const client = rig.connect({ urls: [whole], fetch: traffic.fetch });
  const first = await client.next('k', { as: 'number' });
  const events = await client.generator('events');
  await expect.poll(() => events.tryNext()).toBeDefined();

  traffic.between = ({ route }, send) => send(route === 'watch' ? partial : whole);
  traffic.requests = [];
  // A poll is sent only once the one before it has been dealt with.
  await expect.poll(() => traffic.of('watch').length).toBeGreaterThan(1);
  expect(await client.next('k', { as: 'number' })).toBe(first + 1);
  expect(traffic.of('leases').filter(({ body }) => !body.held)).toEqual([]);
});
