import { execFile } from 'node:child_process';
import { describe, expect, test } from 'vitest';
import { MOVE_PLANTS, PLANTS, SCOPED_PLANTS, WITNESS_PLANTS, withPlant } from '../simulation/plants.mjs';

const QUICK = ['--seeds', '500'];
/** The rarest plants show in about one seed of 500, and any change to the ledger moves that seed. */
const UNTIL_CAUGHT = ['--seeds', '3000'];

function simulate(...args: string[]): Promise<{ failed: boolean; lines: string[] }> {
  return new Promise((resolve) => {
    execFile(process.execPath, ['test/simulation/simulate.mjs', ...args], { maxBuffer: 2 ** 28 }, (error, out, log) =>
      resolve({ failed: error !== null, lines: `${out}${log}`.split('\n') }),
    );
  });
}

test('the guarantees hold on every seed of the quick run, which meets every fault', async () => {
  const { failed, lines } = await simulate(...QUICK);
  expect(lines[0]).toMatch(/^500 seeds from 1, 0 failed/);
  expect(failed).toBe(false);
  const met = lines.map((line) => line.replace(/^ *\d+ /, ''));
  const faults = [
    ['crash', 'clean close', 'pause', 'suspension', 'snapshot', 'outage', 'dead lane', 'partition'],
    ['store clock jump', 'wall clock jump', 'lost request', 'lost reply', 'late reply', 'slow request'],
    ['repeated request', 'commit that reports failure', 'write applied after its time-out'],
    ['advance', 'retire', 'revive', 'update', 'migrate', 'upgrade', 'repair', 'key made again'],
    ['restore', 'restore in place', 'restore with a migration', 'visible loss', 'fence', 'fence behind a seal'],
    ['rollback', 'fork', 'loss that no process outlives', 'reported loss', 'turn after healing', 'counter with no gap'],
    ['migration that adds a witness', 'migration between witnesses', 'migration that removes the witness'],
    ['database gone for good', 'hold', 'call with no background', 'failover to a clock that is behind'],
    ['burst', 'write of several rows', 'row that fails alone', 'batch cut short', 'scan of several pages'],
    ['list of counters', 'forgotten by scope', 'forgotten by shop', 'forgotten by before', 'forget run again'],
    ['process that follows a migration', 'migration with no fault', 'ID from a grant of the generation before'],
    ['pause beside a forget', 'call for a forgotten counter', 'loan', 'loan renewed'],
  ];
  expect(faults.flat().filter((fault) => !met.includes(fault))).toEqual([]);
});

test('a seed gives the same events alone, traced or after other seeds, and another seed does not', async () => {
  const digests = async (...args) =>
    (await simulate('--digests', ...args)).lines.filter((line) => /has digest/.test(line));
  const all = await digests('--seeds', '40');
  expect(new Set(all.map((line) => line.split(' ').at(-1))).size).toBe(40);
  expect(await digests('--from', '11', '--seeds', '30', '--trace')).toEqual(all.slice(10));
  expect(await digests('--seed', '40')).toEqual(all.slice(39));
});

test('--witnessed runs every third seed, and those are the ones with a witness', async () => {
  const { lines } = await simulate('--witnessed', '--from', '4', '--seeds', '5', '--digests', '--trace');
  expect(lines.flatMap((line) => /^Seed (\d+) has digest/.exec(line)?.[1] ?? [])).toEqual(['6', '9', '12', '15', '18']);
  expect(lines.filter((line) => /^{ shape: .* witness: (\d|'peers')/.test(line))).toHaveLength(5);
});

test('the command that a failure prints gives the same failure', async () => {
  const [failure, command] = (await simulate(...QUICK, '--plant', 'seal-ignored')).lines;
  const replay = await simulate(...command.split(' -- ')[1].split(' '));
  expect(failure).toMatch(/^Seed \d+ failed/);
  expect(replay.lines).toContain(failure);
});

describe('a planted bug', () => {
  test.each(Object.keys(PLANTS).filter((plant) => !(plant in { ...WITNESS_PLANTS, ...SCOPED_PLANTS, ...MOVE_PLANTS })))(
    'is caught: %s',
    { timeout: 400_000 },
    async (plant) => {
      const { failed, lines } = await simulate(...UNTIL_CAUGHT, '--plant', plant);
      // A plant that merely breaks the code would show nothing.
      expect(lines[0]).toMatch(
        /^Seed \d+ failed\. (repeat|rising|strict|wait|progress|rule|key|fence|forgotten|loan|report|copy|hand-back|error: \S+ got STORE_)/,
      );
      expect(failed).toBe(true);
    },
  );

  test.each(Object.keys(WITNESS_PLANTS))('is caught by its witnessed seeds: %s', async (plant) => {
    const { failed, lines } = await simulate('--witnessed', '--seeds', '1000', '--plant', plant);
    expect(lines[0]).toMatch(new RegExp(`^Seed \\d+ failed\\..*(${WITNESS_PLANTS[plant][3]})`));
    expect(failed).toBe(true);
  });

  test.each(Object.keys(SCOPED_PLANTS))('is caught by its seeds with scopes: %s', async (plant) => {
    const { failed, lines } = await simulate('--scoped', '--seeds', '600', '--plant', plant);
    expect(lines[0]).toMatch(new RegExp(`^Seed \\d+ failed\\..*(${SCOPED_PLANTS[plant][3]})`));
    expect(failed).toBe(true);
  });

  test.each(Object.keys(MOVE_PLANTS))('is caught by its seeds with a migration: %s', async (plant) => {
    const { failed, lines } = await simulate('--moving', '--seeds', '1000', '--plant', plant);
    expect(lines[0]).toMatch(new RegExp(`^Seed \\d+ failed\\..*(${MOVE_PLANTS[plant][3]})`));
    expect(failed).toBe(true);
  });

  test('is refused when the text that it replaces is gone', () => {
    expect(() => withPlant('seal-ignored', 'other code')).toThrow('Cannot plant seal-ignored');
  });
});
