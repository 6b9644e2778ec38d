// A series that a user has written by hand. It needs no `nextSync`.
import { type GaplessSeries, gapless } from 'idmint/gapless';

export const invoices = gapless('invoices', { dialect: 'sqlite' });

export const mock: GaplessSeries = {
  next: (...args) => invoices.next(...args),
  take: async () => [],
  peek: (...args) => invoices.peek(...args),
  last: async () => null,
  advance: async () => {},
  forget: async () => ({ removedRows: 0 }),
  decode: () => ({ kind: 'template', fields: {} }),
};
mock satisfies typeof invoices;
export const fake: typeof gapless = () => mock;
