// One client, with default options, shared by the requests of a Worker. workerd cancels what a request leaves behind.
import { describe, expect, it, vi } from 'vitest';
import { PATIENT_MS, Rig, times } from '../harness/rig.js';
import { installPackages } from './apps.js';
import { startWorkerd } from './workerd.js';

const KEYS = {
  orders: { step: 3, maxStep: 3 },
  invoices: { strict: true },
  events: { kind: 'snowflake' },
  tickets: { kind: 'template', pattern: 'T-{seq:6}' },
};
const WORKER = `
  import { connect } from '@idmint/client';

  const ids = connect({ urls: ['http://idmint'] });

  export default {
    async fetch(request) {
      const [, action, key] = new URL(request.url).pathname.split('/');
      const id = ids.next(key).catch((error) => error.code);
      if (action === 'next') return new Response(await id);

      await new Promise((resolve) => setTimeout(resolve, Number(action)));
      return new Response('left');
    },
  };`;

const { newApp } = installPackages();

async function startWorker(flags, compatibilityDate) {
  const { port: idmintPort, engine } = await new Rig().serve({ keys: KEYS });
  const app = await newApp({ 'worker.js': WORKER });
  const { workerd, port } = await startWorkerd(app, idmintPort, { compatibilityDate, flags });

  const ask = async (path) => (await fetch(`http://127.0.0.1:${port}/${path}`)).text();
  return { ask, engine, workerd };
}

function expectNewIds(ids, workerd) {
  expect(ids.filter((id) => !/^(T-)?\d+$/.test(id))).toEqual([]);
  expect(new Set(ids).size).toBe(ids.length);
  // It warns of a promise that is settled from another request.
  expect(workerd.log.replace(/^Listening on .*\n/, '')).toBe('');
}

describe.each([
  { flags: [], date: '2024-01-01' },
  { flags: [], date: '2026-06-01' },
  { flags: ['nodejs_compat'], date: '2026-06-01' },
])('in workerd of $date with the flags $flags', ({ flags, date }) => {
  it('serves every kind of key to requests that come together and one by one', async () => {
    const { ask, workerd } = await startWorker(flags, date);

    for (const key of Object.keys(KEYS)) {
      const ids = await Promise.all(times(30, () => ask(`next/${key}`)));
      while (ids.length < 50) ids.push(await ask(`next/${key}`));
      expectNewIds(ids, workerd);
    }
  });

  it('is not held up by requests that end during their call', async () => {
    const { ask, workerd } = await startWorker(flags, date);

    for (const key of Object.keys(KEYS)) {
      const ids = [];
      for (let round = 0; round < 12; round++) {
        const [, ...served] = await Promise.all([`${round % 4}`, 'next', 'next'].map((to) => ask(`${to}/${key}`)));
        ids.push(...served);
      }
      expectNewIds(ids, workerd);
    }
  });

  it('hears that a key was retired, though it holds IDs of it', async () => {
    const { ask, engine } = await startWorker(flags, date);
    await engine.keys.update('orders', { step: 100_000, maxStep: 100_000 });
    expect(await ask('next/orders')).toMatch(/^\d+$/);

    await engine.keys.retire('orders');

    await vi.waitFor(async () => expect(await ask('next/orders')).toBe('KEY_RETIRED'), {
      timeout: PATIENT_MS,
      interval: 250,
    });
  });
});
