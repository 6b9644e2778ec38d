// Keys that a program shares between its parts. What it exports must have a type that its declarations can name.
import { openMint } from 'idmint';
import { connect, defineKeys } from 'idmint/client';
import { gapless } from 'idmint/gapless';

export const keys = defineKeys({
  orders: {},
  events: { kind: 'snowflake' },
  clicks: { kind: 'snowflake', layout: 'js-safe' },
  issues: { kind: 'snowflake', pattern: 'iss_{id:base32:lower}' },
  cards: { kind: 'template', pattern: '{region:6:digits}{date:FF}{seq:3:custom}', alphabet: 'CDF', yearStart: '04-06' },
  seats: { scoped: true },
  tickets: { kind: 'template', pattern: 'T-{seq:6}', scoped: false },
  days: { kind: 'template', pattern: '{date:yyyyMMdd}-{seq}' },
  invoices: { kind: 'template', pattern: '{tenant}-{date:yyyy}-{seq:6}' },
  receipts: { kind: 'template', pattern: '{shop:3}{seq:6}', scoped: true },
  legacy: { kind: 'custom', strategy: 'legacy' },
});

export const mint = await openMint({ store: 'memory:', keys, strategies: { legacy: ({ index }) => `L${index}` } });
export const client = connect({ urls: 'http://localhost:7070', keys });

export const series = defineKeys({ bills: { pattern: '{shop}/{date:yyyy}/{seq}', scoped: true }, pages: {} });
export const bills = gapless('bills', { dialect: 'postgres', keys: series });
export const pages = gapless('pages', { dialect: 'sqlite', keys: series });
