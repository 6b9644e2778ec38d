// The client against the library on the same store, in a process of its own.
import { connect } from '../dist/client/index.js';
import { openMint } from '../dist/index.js';
import { compare, concurrently, rate } from './measure.mjs';

const { store, url, token } = JSON.parse(process.argv[2]);
const TURN_MS = 300;
const BATCH = 10_000;
const SCOPES = 3000;
const keys = {
  flakes: { kind: 'snowflake' },
  dated: { kind: 'template', pattern: 'ORD-{date:yyyyMMdd}-{seq}', step: 1000 },
  tenants: { scoped: true, strict: true },
  tickets: { scoped: true, step: 1000 },
};
const mint = await openMint({ initialize: true, store, keys, timeoutMs: 60_000 });
const client = connect({ urls: [url], token, timeoutMs: 60_000 });
/** Each ID's last character is added to this, which makes V8 build the whole string. */
let consumed = 0;

function oneByOne(source, key, optionsOf = () => undefined) {
  async function batch() {
    for (let i = 0; i < BATCH; i++) {
      const id = await source.next(key, optionsOf(i));
      consumed += id.charCodeAt(id.length - 1);
    }
    return BATCH;
  }
  return async () => ({ value: await rate(batch, TURN_MS) });
}

function together(source, callers) {
  let calls = 0;
  return () => concurrently(callers, () => source.next('tenants', { scope: `tenant-${calls++ % SCOPES}` }), TURN_MS);
}

const taking = (source) => async () => ({
  value: await rate(async () => (await source.take('dated', 100_000)).length, TURN_MS),
});

const both = (work) => compare(work(client), work(mint));
const scopes = Array.from({ length: SCOPES }, (_, i) => ({ scope: `tenant-${i}` }));
await Promise.all([client, mint].flatMap((source) => scopes.map((options) => source.next('tickets', options))));

const rows = {
  clientSnowflake: await both((source) => oneByOne(source, 'flakes')),
  clientDated: await both((source) => oneByOne(source, 'dated')),
  clientTake: await both(taking),
  clientHeldScopes: await both((source) => oneByOne(source, 'tickets', (i) => scopes[i % SCOPES])),
  clientScopes: await both((source) => together(source, 256)),
  clientManyCallers: await both((source) => together(source, 2560)),
};
await Promise.all([mint.close(), client.close()]);
console.log(JSON.stringify({ rows, consumed }));
