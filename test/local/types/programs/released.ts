// What users of the first release may have written.
import { type IdOptions, type KeyDefinition, type Mint, type MintOptions, openMint } from 'idmint';
import { type Client, type ClientOptions, connect } from 'idmint/client';

declare const name: string;
declare const options: IdOptions;
declare const params: Record<string, string>;
const store = 'memory:';
const template = { kind: 'template', pattern: '{tenant}-{seq}' } as const;

let mint = await openMint({ store, keys: { orders: {}, invoices: { kind: 'template', pattern: '{tenant}-{seq}' } } });
await mint.next(name, options);
await mint.next('another');
await mint.next('invoices');
await mint.next('invoices', { params, as: 'number' });
(await mint.next<'bigint'>('orders', { as: 'bigint' })) satisfies bigint;
mint = await openMint({ store });

await (await openMint({ store, keys: { template } as const })).next(name);
await (await openMint({ store, keys: ['orders'] as const })).next(name);
await (await openMint({ store, keys: {} })).next(name);
await (await openMint({ store, keys: undefined })).next(name);
await (await openMint({ store, keys: { [name]: template } })).next(name);
await (await openMint({ store, keys: { orders: JSON.parse(name) } })).next(name);
await (await openMint({ store, keys: name ? { template } : ['orders'] })).next(name);
await (await openMint({ store, keys: { ...(name ? { template } : {}) } })).next(name);
await (await openMint({ store, keys: {} as Partial<Record<'a' | 'b', KeyDefinition>> })).next(name);
await (await openMint({ store, keys: {} as Record<string, never> })).next(name);
await (await openMint({ store, keys: JSON.parse(name) })).next(name);
await (await openMint(JSON.parse(name))).next(name);
await connect(JSON.parse(name)).next(name);
await openMint({ store, keys: { a: { kind: 'custom' } }, strategies: { a: ({ index }) => index.toString(36) } });

export async function first<K extends Record<string, KeyDefinition>>(keys: K): Promise<string> {
  return (await openMint({ store, keys })).next(name);
}

export async function firstOf<Options extends MintOptions>(given: Options): Promise<string> {
  return (await openMint(given)).next(name);
}

export const opening: ReturnType<typeof openMint> = Promise.resolve(mint);
await (await opening).next(name, options);
export const given: Parameters<typeof openMint>[0] = { store, keys: [name] };
export const all: Promise<Mint>[] = [given].map(openMint);
export const later: Promise<Mint> = Promise.resolve(given).then(openMint);
export const client: ReturnType<typeof connect> = mint;
export const clientOptions: Parameters<typeof connect>[0] = { urls: name } as ClientOptions;

export const fakeOpen: typeof openMint = async () => mint;
export const loggedOpen: typeof openMint = (given) => openMint({ ...given, timeoutMs: 1 });
export const declaredOpen: typeof openMint = (given: MintOptions): Promise<Mint> => openMint(given);
export const warmOpen: typeof openMint = async (given: MintOptions) => {
  const opened = await openMint(given);
  await opened.next(name);
  return opened;
};
export const plainOpen: (given: MintOptions) => Promise<Mint> = openMint;
export const annotated: Mint = await openMint({ store, keys: { template } });
given satisfies MintOptions;
export const fakeConnect: typeof connect = () => client;
export const fakeClient: Client = { ...client, close: async () => {} };

class Counting implements Pick<Mint, 'next' | 'close'> {
  calls = 0;

  next<F extends 'string' | 'bigint' | 'number' = 'string'>(key: string, options?: IdOptions<F>) {
    this.calls++;
    return mint.next(key, options);
  }

  async close() {}
}

export const counting: Pick<Client, 'next'> = new Counting();

export interface Named extends Mint {
  name: string;
}
