import { readdirSync } from 'node:fs';
import { describe, expect, it } from 'vitest';
import { commandLine, refusal } from '../../harness/cli.js';

const withFile = (text) => commandLine({ 'idmint.yaml': text });
const CLEAN = 'store: sqlite:ids.db\nkeys:\n  orders:\n    start: 9007199254740993\n    strict: true\n';

describe('a config file', () => {
  it.each(
    Object.entries({
      'as it is': CLEAN,
      'with a BOM and CRLF': `\ufeff${CLEAN.replaceAll('\n', '\r\n')}`,
      'with CR alone': CLEAN.replaceAll('\n', '\r'),
      'with an empty description': `${CLEAN}    description:\n`,
      'with blank lines, comments and a marker': `---\n\n${CLEAN.replaceAll('\n', '  # note\n\n')}`,
      'with quoted values': CLEAN.replace(/: (\S+)/g, ': "$1"'),
      'as JSON': '{\n\t"store": "sqlite:ids.db",\n\t"keys": {"orders": {"start": 9007199254740993}}\n}',
      'with an anchor': 'keys:\n  a: &big { start: 9007199254740993 }\n  orders: { <<: *big, step: 5 }',
    }),
  )('is read exactly %s', async (_, text) => {
    expect(await withFile(text).output('next orders')).toBe('9007199254740993\n');
  });

  it('keeps key names as they were typed', async () => {
    const cli = withFile('keys:\n  007:\n  constructor:\n  __proto__:\n  1e3: {}\n  a:b: {}\n');
    const names = (await cli.json('keys apply')).keys.map(({ key }) => key);
    expect(names).toEqual(['007', '1e3', '__proto__', 'a:b', 'constructor']);
  });

  it.each([
    ['tabels: 2', 'idmint.yaml:1: tabels: no such option. Did you mean "tables"?'],
    ['keys:\n  a: {}\n  b:\n    strat: 5', 'idmint.yaml:4: keys.b.strat: no such option. Did you mean "start"?'],
    ['```yaml\nkeys: [a]\n```\n', 'Remove the ``` lines'],
    ['// ours\n{\n  "keys": ["a"]\n}\n', 'A comment starts with #.'],
    ['keys:\n\torders: {}\n', 'Indent with spaces, not tabs'],
    ['\r\nserver:\r\n  prot: 80', 'idmint.yaml:3: server.prot: no such option. Did you mean "port"?'],
    ['keys:\n  a: { start: 1.5 }', 'idmint.yaml:2: keys.a.start: "1.5" is not a whole number'],
    ['keys:\n  a:\n    start: 1,000', 'idmint.yaml:3: keys.a.start: "1,000" is not a whole number'],
    ['keys:\n  a:\n    start: 9223372036854775808', 'idmint.yaml:3: keys.a.start'],
    ['keys:\n  a:\n    kind: template\n    pattern: {seq:6}', 'idmint.yaml:4: keys.a.pattern: A value that holds {'],
    ['keys:\n  a: {}\n  a: {}', 'idmint.yaml:3: keys: "a" is given twice'],
    ['keys:\n\ta: {}', 'idmint.yaml:2: this is not valid YAML (tab as indent)'],
    ['tables:\u00a02\nkeys: [a]', 'no-break space'],
    ['store:sqlite:ids.db', 'idmint.yaml:1: write each option as "name: value"'],
    ['store:\nkeys: [a]', 'idmint.yaml:1: store: it is missing or empty'],
    ['store:\n  - sqlite:a.db\n  - url: sqlite:b.db\n    schema: ids', 'idmint.yaml:4: store.1.schema: it is only for'],
    [
      'store:\n  url: sqlite:a.db\n  shema: ids',
      'idmint.yaml:1: store: it takes only url, password and schema. Did you',
    ],
    ['store:\n  url: postgres://127.0.0.1:1/ids\n  schema:', 'idmint.yaml:3: store.schema: it is empty'],
    ['keys: [a]\nstore: ${DB_URL}', 'idmint.yaml:2: store: the variable DB_URL is not set'],
    [Buffer.from('\ufeffkeys: [a]', 'utf16le'), 'in UTF-8'],
  ])('%j is refused with its cause, before any store is made', async (text, message) => {
    const cli = withFile(text);
    await refusal(cli.run('next a'), 1, 'INVALID_CONFIG', message);
    expect(readdirSync(cli.folder)).toEqual(['idmint.yaml']);
  });

  it('that is named must exist', () => refusal(commandLine().run('next a --config gone.yaml'), 1, 'gone.yaml'));

  it('whose aliases stand for a huge one is refused', async () => {
    const levels = Array.from({ length: 12 }, (_, i) => `l${i + 1}: &l${i + 1} [${`*l${i},`.repeat(9)}]`);
    await refusal(withFile(['l0: &l0 x', ...levels].join('\n')).run('next a'), 1, 'too many values');
  });

  it.each([
    'store: mysql://u:hush@db/ids: x',
    'store:mysql://u:hush@db/ids',
    'store: myslq://u:hush@db/ids',
    'store: { url: "mysql://u@127.0.0.1:1/ids", password: a,hush }',
    'store: { url: "mysql://u@127.0.0.1:1/ids", password:hush }',
    'store: { url: "mysql://u@127.0.0.1:1/ids", password: [hush] }',
    'store:\n  url: mysql://u@127.0.0.1:1/ids\n    password:hush',
    'store:\n  password: hush',
    'tables: ${SECRET}',
    'server:\n  tokens:\n    - { name: a, token:hush }',
    'server:\n  tokens: hush',
  ])('%j is refused without showing the secret', async (text) => {
    const message = await refusal(withFile(text).run('next a', { env: { SECRET: 'hush' } }), 1, 'INVALID_CONFIG');
    expect(message).not.toContain('hush');
  });
});

describe('the environment', () => {
  it('fills ${NAME} once, as text', async () => {
    const cli = withFile("keys:\n  a:\n    start: ${START}\n    description: '${TEXT} $${KEPT}'");
    const env = { START: '9007199254740993', TEXT: '${START}\nstep: 5' };
    const key = await cli.json('keys create a', { env });
    expect(key).toMatchObject({ start: env.START, step: 1000, description: '${START}\nstep: 5 ${KEPT}' });
  });

  it('beats the file, and a flag beats both', async () => {
    const cli = withFile('store: sqlite:${UNSET}.db\nkeys: [a]');
    const env = { IDMINT_STORE: 'sqlite:e1.db, sqlite:e2.db' };
    await cli.output('next a --store sqlite:f1.db --store sqlite:f2.db --tables 2', { env });
    expect(readdirSync(cli.folder).sort()).toEqual(['f1.db', 'f2.db', 'idmint.yaml']);
    await cli.output('next a', { env });
    expect(readdirSync(cli.folder)).toEqual(expect.arrayContaining(['e1.db', 'e2.db']));
  });

  it.each([
    'store: { url: "${UNSET}", schema: ids }',
    'store:\n  - sqlite:a.db\n  - { url: "${UNSET}", schema: ids }',
    'witness: &w { url: "postgres://127.0.0.1:1/w", schema: ids }\nstore: { <<: *w, url: "${UNSET}" }',
  ])('may not drop the schema of %j', async (text) => {
    const url = 'postgres://127.0.0.1:1/ids';
    const cli = withFile(text);
    await refusal(cli.run('keys list', { env: { IDMINT_STORE: url } }), 1, 'IDMINT_STORE: it would drop the schema');
    await refusal(cli.run(`keys list --store ${url}`), 2, '--store: it would drop the schema');
    expect(await cli.json('keys list --store sqlite:trial.db --witness none')).toEqual([]);
  });

  it("may not drop the witness's schema", async () => {
    const cli = withFile('store: sqlite:a.db\nwitness: { url: "${UNSET}", schema: ids }');
    await refusal(cli.run('keys list --witness postgres://127.0.0.1:1/w'), 2, '--witness: it would drop the schema');
  });

  it('is named where it is at fault, and an empty store never means the default', async () => {
    const cli = commandLine();
    await refusal(cli.run('next a', { env: { IDMINT_STORE: '' } }), 1, 'IDMINT_STORE is set but empty');
    await refusal(cli.run('next a', { env: { IDMINT_TABLES: 'x' } }), 1, 'IDMINT_TABLES: "x" is not');
    await refusal(cli.run('next a', { env: { IDMINT_PORT: 'tcp://10.0.0.1:7070' } }), 1, 'enableServiceLinks');
    await refusal(cli.run('next a --tables 0'), 2, '--tables: "0" is not');
    expect(readdirSync(cli.folder)).toEqual([]);
  });
});
