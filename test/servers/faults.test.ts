import { expect, it } from 'vitest';
import { runRound } from '../faults/round.js';
import { faketimePrograms } from '../harness/clock.js';
import { describeWith } from '../harness/needs.js';
import { STORES } from '../harness/stores.js';

const IDS = 200_000;

// MongoDB's round has a file of its own.
for (const [name, { title, programs }] of Object.entries(STORES).filter(([name]) => name !== 'mongodb')) {
  describeWith({ ...programs, ...faketimePrograms }, `a short round of faults on ${title}`, () => {
    it('breaks no guarantee', async () => {
      const { violations, ids, errors, faults } = await runRound({ store: name }, IDS);
      expect(violations).toEqual([]);
      expect(Object.keys(errors).filter((code) => code !== 'STORE_UNAVAILABLE')).toEqual([]);
      expect(ids).toBeGreaterThanOrEqual(IDS);
      expect(Object.keys(faults)).toHaveLength(name === 'sqlite' ? 6 : 12);
    });
  });
}

describeWith(faketimePrograms, 'a short round of faults on SQLite with a witness', () => {
  it('breaks no guarantee, though each of the pair is restored', async () => {
    const { violations, errors, faults, losses } = await runRound({ store: 'sqlite', witness: 'sqlite' }, IDS);
    expect(violations).toEqual([]);
    expect(Object.keys(errors).filter((code) => code !== 'STORE_UNAVAILABLE')).toEqual([]);
    expect(Object.keys(faults)).toEqual(expect.arrayContaining(['store restored', 'witness restored']));
    expect(losses).toBeGreaterThan(0);
  });
});
