// Typed mints among plain ones, and definitions that are known only in part.
import {
  defineKeys,
  type IdOptions,
  type IdSource,
  type KeyDefinition,
  type Logger,
  type Mint,
  type MintOptions,
  openMint,
  type Params,
  type TypedMint,
} from 'idmint';
import { type Client, connect, type TypedClient } from 'idmint/client';
import { client, keys, mint } from './keys.js';

declare const text: string;
declare const flag: boolean;
declare const params: Params;
declare const logger: Logger;
const store = 'memory:';

const anyKey: Mint = mint;
await anyKey.next(text, { params, scope: text });
export const orders = await anyKey.generator(text, { as: 'number', hold: 100 });
orders.nextSync() satisfies number;
(await connect({ urls: text }).generator(text)).nextSync() satisfies string;
// @ts-expect-error Type 'number' does not satisfy the expected type 'string'
orders.nextSync() satisfies string;
// @ts-expect-error Type 'string' is not assignable to type 'number'
await anyKey.generator(text, { hold: text });
[mint, client] satisfies Client[];
[mint, client] satisfies IdSource[];
[mint, client] satisfies TypedClient<typeof keys>[];
mint satisfies TypedMint<typeof keys>;
mint satisfies Awaited<ReturnType<typeof openMint>>;
openMint({ store, keys: defineKeys({ only: { pattern: '{a}-{seq}', scoped: true } }), logger }) satisfies Promise<Mint>;
openMint({ store, keys: defineKeys({ only: {} }) }) satisfies Promise<Mint>;
export const fake: TypedMint<typeof keys> = anyKey;

await using inline = await openMint({ store, keys: defineKeys({ ...keys, more: { pattern: '{a}-{seq}' } }) });
await inline.next('more', { params: { a: 1 } });
// @ts-expect-error Expected 2 arguments
await inline.next('invoices');

const annotated: TypedMint<typeof keys> = await openMint({ store, keys });
// @ts-expect-error Property 'tenant' is missing
await annotated.next('invoices', { params: {} });
// @ts-expect-error this key is not scoped
await annotated.next('orders', { scope: text });
await (await openMint({ store, keys: defineKeys({ 2027: {} }) })).next('2027');
({ store, keys }) satisfies MintOptions;

const spread = await openMint({ store, keys: { ...keys, ...defineKeys({ more: {} }), plain: {} } });
await spread.next('more');
await spread.next('plain');
// @ts-expect-error '"less"' is not assignable
await spread.next('less');

const open = await openMint({
  store,
  keys: defineKeys({
    anyPattern: { kind: 'template', pattern: text },
    anyPrefix: { kind: 'template', pattern: `${text}-{seq}` },
    eitherPattern: { kind: 'template', pattern: flag ? '{a}-{seq}' : '{b}-{seq}' },
    maybeScoped: { scoped: flag },
    ownLayout: { kind: 'snowflake', layout: { timeBits: 35, nodeBits: 8, sequenceBits: 8 } },
    anything: {} as KeyDefinition,
    parsed: JSON.parse(text),
  }),
});
await open.next('anyPattern', { params });
await open.next('anyPrefix', { params });
await open.next('eitherPattern', { params: { b: 1 } });
await open.next('maybeScoped');
await open.next('maybeScoped', { scope: text });
await open.next('ownLayout', { as: 'number' });
await open.next('anything', {} as IdOptions);
await open.next('parsed', {} as IdOptions);
await open.next('parsed');
// @ts-expect-error the IDs of this key are text
await open.next('anyPattern', { as: 'number' });

const loaded = await openMint({ store, keys: defineKeys({} as Record<string, KeyDefinition>) });
await loaded.next(text, { params });
await connect({ urls: text, keys: defineKeys({} as Record<string, KeyDefinition>) }).next(text, { params });

// @ts-expect-error '~defineKeys'
connect({ urls: text, keys: { orders: {} } });
// @ts-expect-error Did you mean to write 'pattern'?
await openMint({ store, keys: { a: { kind: 'template', patern: '{seq}' } } });
// @ts-expect-error a key has no such field
defineKeys({ a: { kind: 'template', patern: '{seq}' } });
// @ts-expect-error Did you mean '"template"'?
defineKeys({ a: { kind: 'templat' } });
// @ts-expect-error Did you mean to write 'timeoutMs'?
await openMint({ store, keys, timeoutMS: 1 });
