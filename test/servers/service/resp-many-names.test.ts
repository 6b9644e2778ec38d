// A connection remembers only so many names, and must serve the others just as well.
import { Redis } from 'ioredis';
import { expect, it, onTestFinished } from 'vitest';
import { times } from '../../harness/rig.js';
import { startService } from '../../harness/service.js';

const keys = { issues: { scoped: true }, secrets: { scoped: true } };
const tokens = [
  { name: 'all', token: 'all-secret' },
  { name: 'team', token: 'team-secret', keys: ['issues'] },
];

it('counts each of 600 scopes by itself, and gives a token no other key that is at hand', async () => {
  const service = await startService({ keys, server: { respPort: 0, tokens } });
  onTestFinished(service.stop);
  const [all, team] = tokens.map(
    ({ token }) => new Redis({ host: '127.0.0.1', port: service.respPort, password: token }),
  );
  onTestFinished(() => {
    for (const redis of [all, team]) redis.disconnect();
  });

  const names = Array.from({ length: 600 }, (_, i) => `issues:t${i}`);
  for (const round of [1, 2, 3]) {
    expect(await Promise.all(names.map((name) => team.incr(name)))).toEqual(times(600, () => round));
  }

  expect(await all.incr('secrets:t1')).toBe(1);
  await expect(team.incr('secrets:t1')).rejects.toThrow('NOPERM');
  await expect(team.incr('issues')).rejects.toThrow('is scoped');
});
