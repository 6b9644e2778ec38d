import { hostname } from 'node:os';
import { expect, it, onTestFinished } from 'vitest';
import { startService } from '../../harness/service.js';

async function start(options) {
  const service = await startService(options);
  onTestFinished(service.stop);
  return service;
}

it('names the token behind each change, and shows a history only to those who may see the key', async () => {
  const tokens = [
    { name: 'ops', token: 'ops-secret', role: 'admin' },
    { name: 'ci', token: 'ci-secret', role: 'admin' },
    { name: 'audit', token: 'audit-secret', role: 'read' },
    { name: 'shop', token: 'shop-secret', keys: ['orders'] },
  ];
  const { call } = await start({ server: { tokens } });
  await call('POST /console/keys/bills', { token: 'ops-secret', body: { scoped: true } });
  await call('PATCH /v1/keys/bills', { token: 'ci-secret', body: { step: 5 } });
  await call('POST /v1/keys/bills/advance', { token: 'ops-secret', body: { past: 9, scope: 'acme' } });
  await call('POST /v1/keys/bills/forget', { token: 'ci-secret', body: { scope: 'acme' } });
  await call('DELETE /v1/keys/bills', { token: 'ops-secret' });
  await call('PUT /v1/keys/bills', { token: 'ci-secret' });

  const { body } = await call('GET /v1/keys/bills/history', { token: 'audit-secret' });
  const changes = ['create ops', 'update ci', 'advance ops', 'forget ci', 'retire ops', 'revive ci'];
  expect(body.history.map(({ action, by }) => `${action} ${by.token}`)).toEqual(changes);
  expect(body.history[1]).toEqual({
    at: expect.any(String),
    action: 'update',
    from: { step: 1 },
    to: { step: 5 },
    by: { token: 'ci', host: hostname() },
  });
  expect(JSON.stringify(body)).not.toMatch(/secret|acme/);

  expect((await call('GET /v1/keys', { token: 'audit-secret' })).body).toHaveLength(1);
  expect((await call('GET /v1/keys/bills/history', { token: 'shop-secret' })).status).toBe(403);
  expect((await call('GET /v1/keys/bills/history')).status).toBe(401);
  expect((await call('GET /v1/keys/nothing/history', { token: 'ops-secret' })).status).toBe(404);
});

it("does not put a request with no token down to the server's user", async () => {
  const { call } = await start();
  await call('PUT /v1/keys/orders');
  expect((await call('GET /v1/keys/orders/history')).body.history[0].by).toEqual({ host: hostname() });
});

it('says which fields a PUT left as they were', async () => {
  const { call } = await start({ keys: { orders: { step: 10 } } });
  const { status, body } = await call('PUT /v1/keys/orders', { body: { max: 99, step: 20, description: '' } });
  expect([status, body.step, body.ignoredFields]).toEqual([200, 10, ['max', 'step']]);
  expect(body.warnings).toEqual([expect.stringMatching(/keeps its max, step.*PATCH/)]);

  const same = await call('PUT /v1/keys/orders', { body: { step: '10' } });
  await call('DELETE /v1/keys/orders');
  const revived = await call('PUT /v1/keys/orders', { body: { step: 20 } });
  expect([same.status, revived.status, revived.body.step]).toEqual([200, 201, 20]);
  expect({ ...same.body, ...revived.body }).not.toHaveProperty('ignoredFields');
});
