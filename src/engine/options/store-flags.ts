// The flags with which a message advises a command.

import { resolve } from 'node:path';
import { unescape as decodeOption } from 'node:querystring';
import { shellWord } from '../../core/commands.js';
import type { StoreConfig } from '../../core/types/api.js';
import { databasesOf, type Site } from '../../ledger/cluster/site.js';
import { PEERS } from '../../ledger/format/geometry.js';
import { sqlitePath } from '../../stores/sqlite/url.js';

/** MySQL's `ssl` option can hold a private key and its passphrase, and MongoDB's `authMechanismProperties` a token. */
const SECRET_FIELD = /"(key|passphrase|pfx)"|_TOKEN:/;

/** The flags that lead the command line to a site, ready for a shell. */
export function storeFlags(site: Site): string {
  const { stores, witness, tables } = site;
  // No flag can name a schema, so the flags bring a config file with them.
  if (databasesOf(site).some(({ schema }) => schema)) {
    const shown = (store: StoreConfig): StoreConfig => ({ url: shownUrl(store), schema: store.schema });
    const config = {
      store: stores.map(shown),
      witness: typeof witness === 'object' ? shown(witness) : witness,
      tables,
    };
    // In a config file, a dollar sign before a brace starts a variable unless it is doubled.
    const text = JSON.stringify(config).replace(/\$(?=\{)/g, () => '$$');
    return `--config /dev/stdin <<< ${shellWord(text)}`;
  }

  const flags = flagsByOption(site);
  return [flags.store, ...(witness ? [flags.witness] : []), ...(tables > 1 ? [flags.tables] : [])].join(' ');
}

/** The flag for each option, even for an option that has its default value. No flag carries a schema. */
export function flagsByOption({ stores, witness, tables }: Site): Record<'store' | 'witness' | 'tables', string> {
  const witnessWord = witness === undefined ? 'none' : witness === PEERS ? PEERS : shellWord(shownUrl(witness));
  return {
    store: stores.map((store) => `--store ${shellWord(shownUrl(store))}`).join(' '),
    witness: `--witness ${witnessWord}`,
    tables: `--tables ${tables}`,
  };
}

/** A URL that means the same in every folder, with the word PASSWORD or SECRET in place of what must not show. */
export function shownUrl({ url, password }: StoreConfig): string {
  const path = sqlitePath(url);
  if (path !== undefined) return `sqlite:${resolve(path)}`;

  // The login runs to the last @, since a password may hold one that is not encoded.
  const withoutPassword = url.replace(/^([\w+]+:\/\/[^:]*?)(?::(.*))?@(?!.*@)/s, (_, start: string, inUrl?: string) =>
    inUrl || password ? `${start}:PASSWORD@` : `${start}@`,
  );
  return withoutPassword.replace(/(?<=[?&])([^=&?]*)=([^&]*)/g, (option, name: string, value: string) => {
    if (/pass/i.test(name)) return `${name}=PASSWORD`;
    return SECRET_FIELD.test(decodeOption(value)) ? `${name}=SECRET` : option;
  });
}
