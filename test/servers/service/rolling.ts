import { mkdtempSync } from 'node:fs';
import { Agent } from 'node:http';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { expect } from 'vitest';
import { send } from '../../harness/raw.js';
import { freePort } from '../../harness/servers.js';
import { call } from '../../harness/service.js';
import { PATIENT, serve } from '../../harness/serving.js';
import { startNginx } from './nginx.js';

const ROUTES = [
  'POST /v1/ids/orders',
  'GET /v1/ids/orders?count=20',
  'POST /v1/ids/events',
  'POST /v1/ids/bills?param.shop=a',
];
const keys = {
  orders: { step: 100 },
  events: { kind: 'snowflake' },
  bills: { kind: 'template', pattern: '{shop}-{seq}', step: 100 },
};

/** Callers that never retry. A third of them open a connection for each request. */
function startLoad(test, port, keepAlive) {
  const agent = new Agent({ keepAlive });
  const load = { served: 0, failures: [], ids: [], stopping: false };
  const callers = Array.from({ length: 12 }, async (_, i) => {
    const route = ROUTES[i % ROUTES.length];
    while (!load.stopping) {
      const options = { agent: i % 3 ? agent : false, headers: { authorization: 'Bearer secret' } };
      const { status, text } = await send(port, route, options).catch((error) => ({ text: error.message }));
      if (status === 200) load.ids.push(...JSON.parse(text).ids.map((id) => `${/ids\/(\w+)/.exec(route)[1]} ${id}`));
      else load.failures.push(`${route}: ${status} ${text}`);
      load.served++;
      // The servers need the cores more.
      await sleep(10);
    }
  });
  return Object.assign(load, {
    async more() {
      const wanted = load.served + 200;
      await test.expect.poll(() => load.served, PATIENT).toBeGreaterThan(wanted);
    },
    async stop() {
      load.stopping = true;
      await Promise.all(callers);
      agent.destroy();
    },
  });
}

/** Under load behind NGINX: adds a third node, restarts each in turn, and kills a worker and two nodes. */
export async function rollAndKill(test, store) {
  const ports = [await freePort(), await freePort(), await freePort()];
  const proxy = await startNginx(test, ports.slice(0, 2));
  const start = (i) => {
    const server = { port: ports[i], workers: i === 0 ? 2 : 1, tokens: [{ token: 'secret' }] };
    return serve(test, mkdtempSync(join(proxy.folder, 'node-')), {
      config: { store, tables: /^mysql/.test(store) ? 2 : 1, keys, server },
    });
  };
  const isUsed = async ({ url }) => {
    const minted = async () =>
      (await call(url, 'GET /v1/status', { token: 'secret' })).body.keys.some((key) => key.minted > 0);
    await test.expect.poll(minted, PATIENT).toBe(true);
  };
  const nodes = [await start(0), await start(1)];

  // A reload makes NGINX close its callers' idle connections, so these keep none.
  const first = startLoad(test, proxy.port, false);
  test.onTestFinished(first.stop);
  await first.more();
  nodes.push(await start(2));
  proxy.reload(ports);
  await isUsed(nodes[2]);
  await test.expect.poll(() => proxy.log, PATIENT).toMatch(/worker process \d+ exited/);
  await first.stop();

  const load = startLoad(test, proxy.port, true);
  test.onTestFinished(load.stop);
  for (const i of [0, 1, 2]) {
    expect(await nodes[i].signal('SIGTERM'), nodes[i].stderr).toBe(0);
    nodes[i] = await start(i);
  }
  await Promise.all(nodes.map(isUsed));
  process.kill(nodes[0].workers()[0], 'SIGKILL');
  await nodes[1].kill();
  await load.more();
  nodes[1] = await start(1);
  await isUsed(nodes[1]);
  await nodes[0].kill();
  await load.more();
  await load.stop();

  const ids = [...first.ids, ...load.ids];
  expect([...first.failures, ...load.failures]).toEqual([]);
  expect(new Set(ids).size).toBe(ids.length);
  await test.annotate(`${first.served + load.served} requests, ${ids.length} IDs`);
}
