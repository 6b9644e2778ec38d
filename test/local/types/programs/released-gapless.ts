// What users of the release that added scopes and gapless series may have written.
import { type IdGenerator, type IdOptions, openMint } from 'idmint';
import { type GaplessOptions, type GaplessSeries, gapless } from 'idmint/gapless';

const tx = (sql: string) => sql;

let plain = gapless('plain', { dialect: 'mysql', pattern: '{shop}-{seq}', scoped: true });
const params: Record<string, string> = { shop: '1' };
await plain.next(tx, { scope: 'acme', params });
await plain.next<'bigint'>(tx, { as: 'bigint' });
plain = gapless('other', JSON.parse('{}'));
plain = gapless(String(Math.random()), { dialect: 'sqlite' });
export const fromResult: ReturnType<typeof gapless> = plain;
export const options: Parameters<typeof gapless>[1] = { dialect: 'mysql' } as GaplessOptions;
options.pattern satisfies string | undefined;
export const fake: typeof gapless = () => plain;
export const onSqlite: typeof gapless = (name, given) => gapless(name, { ...given, dialect: 'sqlite' });
export const prefixed: typeof gapless = (name: string, given: GaplessOptions): GaplessSeries =>
  gapless(`test-${name}`, given);
export const annotated: GaplessSeries = gapless('a', options);
export const wrapped: GaplessSeries = { ...plain, advance: async () => {} };
export const each: GaplessSeries[] = ['a', 'b'].map((name) => gapless(name, options));

const mint = await openMint({ store: 'memory:', keys: { seats: { scoped: true }, orders: {} } });
const counter: IdOptions<'number'> = { scope: 'acme', params: { date: new Date() }, as: 'number' };
await mint.next('seats');
await mint.next('orders', counter);
await mint.keys.counter('seats', { scope: 'acme' });
export const seats: IdGenerator<number> = await mint.generator('seats', counter);
