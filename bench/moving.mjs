// The rows for a move under load, with 100,000 counters and default options.
import { moveUnderLoad } from '../test/harness/live-move.mjs';

const COUNTERS = 100_000;

export async function movingRows(folder, [postgres, witness], mysqls) {
  const [one, two, three] = await Promise.all(mysqls.map((server) => server.newDatabase()));
  const moves = {
    moveToPostgres: [{ store: `sqlite:${folder}/move.db` }, { store: await postgres.newDatabase() }],
    moveToWitness: [{ store: await postgres.newDatabase() }, { witness: await witness.newDatabase() }],
    moveToThree: [{ store: [one, two] }, { store: [one, two, three] }],
  };

  const rows = {};
  for (const [name, [site, next]] of Object.entries(moves)) {
    const outcome = await moveUnderLoad({ folder, site, next, counters: COUNTERS });
    const { report, calls, perSecond, failures, repeats, skipped, longestWaitMs } = outcome;
    console.error(
      `${name}: ${calls} calls at ${Math.round(perSecond)} a second, ${failures.length} failed, ${repeats} repeated, ` +
        `${skipped} strict numbers skipped; ${report.pausedMs} ms from the seal to the opening. ${failures[0] ?? ''}`,
    );
    rows[name] = { ours: { value: longestWaitMs } };
  }
  return rows;
}
