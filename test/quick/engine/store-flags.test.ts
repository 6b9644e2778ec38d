import { describe, expect, it } from 'vitest';
import { flagsOfRun } from '../../../src/cli/config/run-flags.js';
import { substitute } from '../../../src/cli/config/variables.js';
import { readOptions } from '../../../src/engine/options/options.js';
import { shownUrl, storeFlags } from '../../../src/engine/options/store-flags.js';

const withSsl = (ssl) => `mysql://u@db/ids?ssl=${ssl}&connect_timeout=3`;
const inlineConfig = (flags) => JSON.parse(/^--config \/dev\/stdin <<< '(.*)'$/.exec(flags)[1]);

describe('the URL in an advised command', () => {
  it.each([
    ['postgres://u:hunter2@db/ids', 'postgres://u:PASSWORD@db/ids'],
    ['postgres://u@server:hun@ter:2@db:5432/ids', 'postgres://u@server:PASSWORD@db:5432/ids'],
    ['postgres://:hunter2@[::1]/ids', 'postgres://:PASSWORD@[::1]/ids'],
    ['mongodb+srv://u:hunter2@c0.ids.test/?w=1', 'mongodb+srv://u:PASSWORD@c0.ids.test/?w=1'],
    ['mongodb://a/?authMechanismProperties=AWS_SESSION_TOKEN:hunter2', 'mongodb://a/?authMechanismProperties=SECRET'],
    ['zookeeper://u:hun?ter#2@a:2181,b:2181/ids', 'zookeeper://u:PASSWORD@a:2181,b:2181/ids'],
  ])('hides the password of %s', (url, shown) => {
    expect(shownUrl({ url })).toBe(shown);
  });

  it('asks for a password that was given beside the URL, and for none that is empty', () => {
    expect(shownUrl({ url: 'mysql://root@db/ids', password: () => 'hunter2' })).toBe('mysql://root:PASSWORD@db/ids');
    expect(shownUrl({ url: 'mysql://root:@db/ids' })).toBe('mysql://root@db/ids');
  });

  it.each(['key', 'passphrase', 'pfx'])('hides an ssl option that holds a %s', (field) => {
    const json = JSON.stringify({ rejectUnauthorized: true, [field]: 'hunter2' });
    for (const ssl of [json, encodeURIComponent(json)]) expect(shownUrl({ url: withSsl(ssl) })).toBe(withSsl('SECRET'));
  });

  it.each(['true', '{"rejectUnauthorized":true}'])('keeps ssl=%s', (ssl) => {
    expect(shownUrl({ url: withSsl(ssl) })).toBe(withSsl(ssl));
  });
});

it('keeps the config file from taking part of a schema for a variable', () => {
  const schema = ['$', '{tenant}'].join('');
  const { store } = inlineConfig(storeFlags(readOptions({ store: { url: 'postgres://db/ids', schema } })));
  expect(substitute(store[0].schema, new Map())).toBe(schema);
});

describe('the flags of a run with a config file', () => {
  it.each(['/dev/stdin', '/dev/fd/63', '/proc/self/fd/11'])('leave out %s, which another run cannot read', (file) => {
    expect(flagsOfRun(readOptions({ store: 'sqlite:/srv/ids.db' }), file, [], false)).toBe(
      '--store sqlite:/srv/ids.db',
    );
  });

  it('keep a schema beside a relative path', () => {
    const store = [{ url: 'postgres://db/ids', schema: 'ids' }, { url: 'sqlite:b.db' }];
    expect(inlineConfig(flagsOfRun(readOptions({ store }), 'idmint.yaml', [], false)).store).toEqual([
      store[0],
      { url: `sqlite:${process.cwd()}/b.db` },
    ]);
  });
});
