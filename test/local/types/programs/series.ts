// Gapless series from `defineKeys`.
import { type GaplessSeries, gapless, gaplessSync, numberFormat, type Params, type TypedSeries } from 'idmint/gapless';
import { bills, pages, series } from './keys.js';

const tx = (sql: string) => sql;
const counter = { scope: 'acme', params: { shop: 1 } };

(await bills.next(tx, counter)) satisfies string;
(await bills.last(tx, { ...counter, as: 'number' })) satisfies number | null;
(await pages.take(tx, 2, { as: 'bigint' })) satisfies bigint[];
(await pages.next(tx)) satisfies string;
await bills.advance(tx, 40, counter);
const syncBills = gaplessSync('bills', { dialect: 'sqlite', keys: series });
syncBills.nextSync(tx, counter) satisfies string;
syncBills.advanceSync(tx, 40, counter);
gaplessSync('pages', { dialect: 'sqlite' }).takeSync(tx, 2, { as: 'number' }) satisfies number[];
gapless('bills', { dialect: 'postgres', schema: 'acme', keys: series }) satisfies typeof bills;
(await bills.forget(tx, { scope: 'acme' })).removedRows satisfies number;
await bills.forget(tx, { params: { shop: 1 }, before: '2027-01-01' });
syncBills.forgetSync(tx, { scope: 'acme', params: {} }).removedRows satisfies number;
await gapless('any', { dialect: 'mysql' }).forget(tx, { params: { tenant: 'acme' } });
(await bills.peek(tx, { ...counter, scope: 42 })) satisfies string;
(await pages.peek(tx, { as: 'number' })) satisfies number;
await bills.forget(tx, { scope: 42 });
const format = numberFormat('{date:FF}-{seq}', { yearStart: '04-06', dayStart: '04:00', yearOffset: 543 });
format.print(await pages.next(tx), { params: { date: new Date(), shop: 1 } }) satisfies string;
bills.decode('1/2027/1').fields;
[bills, pages] satisfies GaplessSeries[];
bills satisfies TypedSeries<typeof series.bills>;
pages satisfies ReturnType<typeof gapless>;
counter.params satisfies Params;

// @ts-expect-error '"bils"' is not assignable to parameter of type '"bills" | "pages"'
gapless('bils', { dialect: 'postgres', keys: series });
// @ts-expect-error Expected 2 arguments, but got 1
await bills.next(tx);
// @ts-expect-error Expected 2 arguments, but got 1
syncBills.nextSync(tx);
// @ts-expect-error Property 'shop' is missing
await bills.take(tx, 2, { scope: 'acme', params: {} });
// @ts-expect-error Property 'scope' is missing
await bills.last(tx, { params: { shop: 1 } });
// @ts-expect-error Expected 2 arguments, but got 1
await bills.peek(tx);
// @ts-expect-error Property 'date' is missing
format.print(1, { params: {} });
// @ts-expect-error Expected 3 arguments, but got 2
await bills.advance(tx, 40);
// @ts-expect-error the IDs of this key are text
await bills.next(tx, { ...counter, as: 'number' });
// @ts-expect-error 'shops' does not exist
await bills.forget(tx, { params: { shops: 1 } });
// @ts-expect-error 'date' does not exist
await bills.forget(tx, { params: { date: '2027-01-01' } });
// @ts-expect-error this key is not scoped
await pages.forget(tx, { scope: 'acme' });
// @ts-expect-error this key is not scoped
await pages.next(tx, { scope: 'acme' });
