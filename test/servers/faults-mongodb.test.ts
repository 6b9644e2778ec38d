import { expect, it, vi } from 'vitest';
import { describeWith } from '../harness/needs.js';

// A start loads the driver and waits for a majority many times, which does not fit the usual 1 s on a busy machine.
vi.stubEnv('IDMINT_TIMEOUT_MS', process.env.IDMINT_TIMEOUT_MS ?? '3000');
const { faketimePrograms, runRound, STORES } = await import('../faults/round.js');

describeWith({ ...STORES.mongodb.programs, ...faketimePrograms }, 'a short round of faults on MongoDB', () => {
  it('breaks no guarantee, though the primary is killed, frozen and cut off', { timeout: 300_000 }, async () => {
    const { violations, errors, faults } = await runRound({ store: 'mongodb' }, 200_000);
    expect(violations).toEqual([]);
    expect(Object.keys(errors).filter((code) => code !== 'STORE_UNAVAILABLE')).toEqual([]);
    expect(Object.keys(faults).filter((fault) => fault.startsWith('primary'))).toHaveLength(3);
  });
});
