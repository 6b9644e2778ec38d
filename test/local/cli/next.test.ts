import { execFileSync } from 'node:child_process';
import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, it } from 'vitest';
import { commandLine, MAIN, refusal } from '../../harness/cli.js';
import { span } from '../../harness/lab.js';

const withKeys = (keys, rest = {}, files = {}) =>
  commandLine({ 'idmint.yaml': JSON.stringify({ store: 'sqlite:ids.db', keys, ...rest }), ...files });
const CITIZENS = { kind: 'template', pattern: '{region:6}{date:yyyyMMdd}{seq:3}{check:mod11-2}' };

describe('idmint next', () => {
  it('prints 1, 2 and 3 in three runs, and says once that it makes the default store', async () => {
    const cli = commandLine();
    expect((await cli.run('keys create orders')).stderr).toContain('creating sqlite:idmint.db');
    for (const id of [1, 2, 3])
      expect(await cli.run('next orders')).toMatchObject({ status: 0, stdout: `${id}\n`, stderr: '' });
  });

  it('prints many as lines or as JSON, with no gap between runs', async () => {
    const cli = withKeys(['orders']);
    expect(await cli.output('next orders -n 25000')).toBe(`${span(1, 25_000).join('\n')}\n`);
    expect(await cli.json('next orders -n 25000')).toEqual({ ids: span(25_001, 50_000) });
  });

  it('stops quietly when its reader has had enough', async () => {
    const cli = withKeys(['orders']);
    await cli.output('init');
    const line = 'set -o pipefail; "$0" "$1" next orders -n 10000000 2>&1 | head -n 2';
    expect(`${execFileSync('bash', ['-c', line, process.execPath, MAIN], { cwd: cli.folder })}`).toBe('1\n2\n');
    expect(Number(await cli.output('next orders'))).toBeLessThan(200_000);
  });

  it('keeps within what a slow layout or a small maxStep gives in time', async () => {
    const layout = { unitMs: 100, sequenceBits: 4 };
    const cli = withKeys({ slow: { kind: 'snowflake', layout } }, { timeoutMs: 1000 });
    expect(new Set((await cli.json('next slow -n 400')).ids).size).toBe(400);
    const small = withKeys({ k: { step: 1, maxStep: 1 } });
    expect((await small.json('next k -n 50')).ids).toEqual(span(1, 50));
  });

  it('leaves valid JSON when the key ends on the way', async () => {
    const { status, stdout, stderr } = await withKeys({ k: { max: 15_000 } }).run('next k -n 20000 --json');
    expect([status, JSON.parse(stdout).ids.length, stderr]).toEqual([1, 10_000, expect.stringMatching(/^EXHAUSTED/)]);
  });

  it('reserves nothing for other keys, and takes no node number that it does not need', async () => {
    const cli = withKeys({ orders: {}, users: {}, events: { kind: 'snowflake' } });
    await cli.output('keys apply');
    await cli.output('next orders');
    expect([(await cli.json('keys show users')).maxId, await cli.json('nodes')]).toEqual([null, []]);
  });

  it('runs the strategy of its key alone, found beside the config file', async () => {
    const keys = { good: { kind: 'custom', strategy: 'good' }, bad: { kind: 'custom', strategy: 'bad' } };
    const strategies = { good: './good.mjs', bad: './bad.mjs' };
    const cli = commandLine({
      'etc/ids.yaml': JSON.stringify({ store: 'sqlite:ids.db', keys, strategies }),
      'etc/good.mjs': 'export default ({ node, index }) => `N${node}-${index}`;',
      'etc/bad.mjs': 'console.log("loaded"); throw new Error("broken");',
    });
    expect(await cli.output('next good -c etc/ids.yaml')).toBe('N0-1\n');
    expect((await cli.run('next bad -c etc/ids.yaml')).stderr).toMatch(/^STRATEGY_FAILED: .*bad\.mjs.*broken/);
  });

  it('refuses a wrong call by name, and loses no ID', async () => {
    const cli = withKeys({ orders: {}, citizens: CITIZENS });
    for (const count of ['0', '1.5', '1000000000', 'ten'])
      await refusal(cli.run(`next orders -n ${count}`), 2, `INVALID_ARGUMENT: --count: "${count}" is not`);
    await refusal(cli.run('next orders 5'), 2, 'A number needs its flag');
    await refusal(cli.run('next orders region=1'), 2, 'takes no parameters');
    await refusal(cli.run('next citizens'), 2, 'region');
    await refusal(cli.run('next citizens region=110105 region=110106'), 2, 'given twice');
    await refusal(cli.run('next citizens region=110105 date=2026-02-30'), 2, '2026-02-30');
    await refusal(cli.run('next ordres'), 1, 'UNKNOWN_KEY', 'Did you mean "orders"?', 'idmint keys create ordres');
    expect(await cli.output('next orders')).toBe('1\n');
  });

  it('creates no store for a count that it refuses', async () => {
    const cli = commandLine();
    await refusal(cli.run('next orders -n 0'), 2);
    expect(existsSync(join(cli.folder, 'idmint.db'))).toBe(false);
  });

  it('names a store file that is not a database', async () => {
    const cli = withKeys(['k'], {}, { 'ids.db': 'notes\n'.repeat(500) });
    await refusal(cli.run('next k'), 1, 'INVALID_CONFIG', 'ids.db', 'not a database');
  });
});

describe('idmint decode', () => {
  it('gives back the fields of a template ID, and refuses a wrong check character', async () => {
    const cli = withKeys({ citizens: CITIZENS });
    const ids = await cli.output('next citizens -n 2 region=110105 date=1949-12-31');
    expect(ids).toBe('110105194912310011\n11010519491231002X\n');
    expect(await cli.output('decode citizens 11010519491231002X')).toBe(
      'region  110105\ndate    19491231\nseq     002\ncheck   X\n',
    );
    await refusal(cli.run('decode citizens 110105194912310021'), 2, 'check');
  });

  it('gives the time, node and sequence of a snowflake', async () => {
    const cli = withKeys({ posts: { kind: 'snowflake', layout: 'discord' } });
    const time = '2016-04-30T11:18:25.796Z';
    expect(await cli.json('decode posts 175928847299117063')).toEqual({
      kind: 'snowflake',
      time,
      node: 32,
      sequence: 7,
    });
    expect(await cli.output('decode posts 175928847299117063')).toBe(`time      ${time}\nnode      32\nsequence  7\n`);
  });
});
