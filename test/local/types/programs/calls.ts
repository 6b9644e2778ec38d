// Calls on keys from `defineKeys`.
import type { IdGenerator, SyncIdGenerator } from 'idmint';
import { client, type keys, mint } from './keys.js';

const params = { tenant: 'acme' };

(await mint.next('orders')) satisfies string;
(await mint.next('orders', { as: 'number' })) satisfies number;
(await mint.next<'bigint'>('orders', { as: 'bigint' })) satisfies bigint;
(await mint.take('events', 2, { as: 'bigint' })) satisfies bigint[];
(await mint.generator('clicks', { as: 'number', hold: 100 })) satisfies IdGenerator<number>;
(await mint.generator('orders', { as: 'bigint', hold: 100 })).nextSync() satisfies bigint;
(await client.generator('invoices', { params, hold: 100 })) satisfies SyncIdGenerator;
(await mint.next('seats', { scope: 'acme', as: 'number' })) satisfies number;
(await mint.next('tickets', { as: 'string' })) satisfies string;
(await client.next('invoices', { params })) satisfies string;
await mint.next('seats', { scope: 42 });
await client.next('seats', { scope: 42n });
(await mint.next('issues')) satisfies string;
await mint.next('cards', { params: { region: 110105 } });
await mint.next('days');
await mint.next('days', { params: { date: new Date() } });
await mint.take('invoices', 2, { params: { tenant: 7, date: '2027-01-03' } });
await mint.generator('receipts', { scope: 'acme', params: { shop: 101 } });
await mint.decode('events', 1n);
await mint.bounds('events', { from: 0, to: new Date() });
await mint.keys.create('another');
for (const name of ['orders', 'events'] satisfies (keyof typeof keys)[]) await mint.next(name);

// @ts-expect-error '"ordres"' is not assignable to parameter of type '"
await mint.next('ordres');
// @ts-expect-error '"ordres"' is not assignable
await client.take('ordres', 2);
// @ts-expect-error '"ordres"' is not assignable
await client.generator('ordres');
// @ts-expect-error '"evnets"' is not assignable
await mint.decode('evnets', 1n);
// @ts-expect-error '"evnets"' is not assignable
await mint.bounds('evnets', { from: 0, to: 0 });
// @ts-expect-error Argument of type 'string' is not assignable
await mint.next(String(Math.random()));

// @ts-expect-error Expected 2 arguments, but got 1
await mint.next('invoices');
// @ts-expect-error Expected 3 arguments, but got 2
await client.take('seats', 2);
// @ts-expect-error Property 'params' is missing
await mint.generator('invoices', {});
// @ts-expect-error Property 'tenant' is missing
await client.next('invoices', { params: { date: '2027-01-03' } });
// @ts-expect-error Did you mean to write 'tenant'?
await mint.next('invoices', { params: { tennant: 'acme' } });
// @ts-expect-error 'date' does not exist in type '{ shop: string | number; }'
await mint.next('receipts', { scope: 'acme', params: { shop: 101, date: '2027-01-03' } });
// @ts-expect-error Type 'Date' is not assignable to type 'string | number'
await mint.next('invoices', { params: { tenant: new Date() } });
// @ts-expect-error Type 'number' is not assignable to type 'string | Date | undefined'
await mint.next('days', { params: { date: 20270103 } });
// @ts-expect-error this key takes no parameters
await mint.next('orders', { params });
// @ts-expect-error this key takes no parameters
await mint.next('tickets', { params: { date: '2027-01-03' } });

// @ts-expect-error Property 'scope' is missing
await mint.next('receipts', { params: { shop: 101 } });
// @ts-expect-error this key is not scoped
await mint.next('orders', { scope: 'acme' });
// @ts-expect-error this key is not scoped
await client.next('tickets', { scope: 'acme' });

// @ts-expect-error the IDs of this key are text
await mint.next('tickets', { as: 'number' });
// @ts-expect-error the IDs of this key are text
await client.take('invoices', 2, { params, as: 'bigint' });
// @ts-expect-error the IDs of this key are text
await mint.generator('legacy', { as: 'bigint' });
// @ts-expect-error the IDs of this key are text
await mint.next('issues', { as: 'bigint' });
// @ts-expect-error this key takes no parameters
await mint.next('issues', { params: { id: 1 } });
// @ts-expect-error the IDs of this layout do not fit a number
await mint.next('events', { as: 'number' });
// @ts-expect-error Type 'string' does not satisfy the expected type 'number'
(await mint.next('orders')) satisfies number;
// @ts-expect-error 'hold' does not exist
await mint.next('orders', { hold: 100 });
