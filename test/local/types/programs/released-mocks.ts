// Generators that users of the first release may have written by hand. None has `nextSync`.
import type { IdGenerator, IdOptions, Mint } from 'idmint';
import type { Client } from 'idmint/client';

type Ids = { string: string; bigint: bigint; number: number };

declare const mint: Mint;

export const fixed: IdGenerator = { tryNext: () => '1', next: async () => '1', take: async () => ['1'] };

export class Counter implements IdGenerator<number> {
  last = 0;
  tryNext = () => ++this.last;
  next = async () => this.tryNext();
  take = async (count: number) => Array.from({ length: count }, this.tryNext);
}

function wrap<T extends Ids[keyof Ids]>(inner: IdGenerator<T>): IdGenerator<T> {
  return { tryNext: () => inner.tryNext(), next: () => inner.next(), take: (count) => inner.take(count) };
}

export const either: IdGenerator[] = [fixed, await mint.generator('orders'), wrap(await mint.generator('orders'))];
export const wrapped: Client = { ...mint, generator: async (key, options) => wrap(await mint.generator(key, options)) };
export const passedOn: Mint = { ...mint, generator: (key, options) => mint.generator(key, options) };
export const bound: Mint = { ...mint, generator: mint.generator.bind(mint) };
// Jest's and Vitest's `mockResolvedValue` take this type.
fixed satisfies Awaited<ReturnType<Mint['generator']>>;

export class Wrapping implements Pick<Mint, 'generator'> {
  async generator<F extends keyof Ids = 'string'>(key: string, options?: IdOptions<F>): Promise<IdGenerator<Ids[F]>> {
    return wrap(await mint.generator(key, options));
  }
}

export async function firstOf<F extends keyof Ids>(as: F): Promise<Ids[F]> {
  return (await mint.generator('orders', { as })).next();
}

export const opened = <F extends keyof Ids>(as: F): Promise<IdGenerator<Ids[F]>> => mint.generator('orders', { as });
