import { setTimeout as sleep } from 'node:timers/promises';
import { expect, it } from 'vitest';
import { tempFolder } from '../../harness/folders.js';
import { inLab, times } from '../../harness/lab.js';

const file = () => ({ newUrl: () => `sqlite:${tempFolder()}/ids.db` });

it(
  'repeats none of millions of IDs from 8 processes on one file that are killed at random',
  inLab(file, async (lab) => {
    // A small step keeps them in the store, so that some kills fall inside a commit.
    const fleet = lab.fleet({ orders: { step: 2000, maxStep: 2000, perSecond: 100_000 } });
    await times(8, async () => {
      for (let kills = 0; kills < 3 || fleet.ids < 3_000_000; kills++) {
        const worker = await fleet.start();
        await sleep(Math.random() * 2000);
        await fleet.kill(worker);
        fleet.read();
      }
      await fleet.start();
    });
    const { violations, errors, ids } = await fleet.finish();
    expect({ violations, errors }).toEqual({ violations: [], errors: {} });
    expect(ids).toBeGreaterThan(3_000_000);
  }),
);
