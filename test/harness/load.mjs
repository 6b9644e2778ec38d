import { openSync, writeSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';

const BURSTS_A_SECOND = 50;
/** So much of a stall is made up for afterwards, as callers who had queued would. */
const CATCH_UP_MS = 4000;

/** One clock for all processes of the machine, which libfaketime leaves alone. */
export const nowMs = () => Number(process.hrtime.bigint()) / 1e6;

const sumOf = (items, field) => items.reduce((sum, item) => sum + item[field], 0);

/**
 * Mints each plan's `key` one ID at a time, at about `perSecond`, with `as` and `params`. Returns a function that
 * ends it. The journal gets a line for each call that waited and each burst of calls that did not. A line is written
 * before the next wait, so a SIGKILL can take only the burst that is under way. Other lines count reservations,
 * and the losses that the process has reported.
 */
export function startLoad(mint, journal, plans) {
  const file = openSync(journal, 'a');
  let running = true;
  const tally = setInterval(() => {
    // The release of format 1 has no losses in its status, and a client has no status.
    const { lanes = [], losses = [] } = mint.status?.() ?? {};
    const totals = { reservations: sumOf(lanes, 'reservations'), losses: sumOf(losses, 'count') };
    writeSync(file, `${JSON.stringify({ totals })}\n`);
  }, 250);

  async function spell(key, work) {
    const calledAtMs = nowMs();
    const ids = [];
    let count = 0;
    const keep = (id) => {
      const run = ids.at(-1);
      if (typeof id === 'string') ids.push(id);
      else if (run && id === run[1] + 1n) run[1] = id;
      else ids.push([id, id]);
      count++;
    };
    let error;
    try {
      await work(keep);
    } catch (thrown) {
      error = thrown.name === 'MintError' ? thrown.code : `${thrown.stack}`;
    }
    const texts = ids.map((id) => (typeof id === 'string' ? id : id.map(String)));
    if (count || error) {
      writeSync(file, `${JSON.stringify({ key, calledAtMs, returnedAtMs: nowMs(), count, ids: texts, error })}\n`);
    }
    return error ? Number.POSITIVE_INFINITY : count;
  }

  async function follow({ key, perSecond, as, params }) {
    const burst = Math.ceil(perSecond / BURSTS_A_SECOND);
    let generator;
    for (let dueMs = nowMs(); running; ) {
      dueMs = Math.max(dueMs, nowMs() - CATCH_UP_MS) + (1000 * burst) / perSecond;
      for (let left = burst; left > 0 && running; ) {
        left -= await spell(key, (keep) => {
          for (let n = 0; n < left; n++) {
            const id = generator?.tryNext();
            if (id === undefined) break;
            keep(id);
          }
        });
        if (left <= 0) break;
        left -= await spell(key, async (keep) => {
          if (generator) keep(await generator.next());
          else generator = await mint.generator(key, { as, params });
        });
      }
      await sleep(Math.max(0, dueMs - nowMs()));
    }
  }

  const ended = Promise.all(plans.map(follow));
  return () => {
    running = false;
    clearInterval(tally);
    return ended;
  };
}
