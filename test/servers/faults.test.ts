import { expect, it } from 'vitest';
import { runRound } from '../faults/round.js';
import { faketimePrograms } from '../harness/clock.js';
import { describeWith } from '../harness/needs.js';
import { STORES } from '../harness/stores.js';

const IDS = 200_000;

for (const [name, { title, programs }] of Object.entries(STORES)) {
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
