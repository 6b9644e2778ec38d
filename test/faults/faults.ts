import { setTimeout as sleep } from 'node:timers/promises';

export const TIMEOUT_MS = 1000;
/** Longer than the window of a node number whose keys ask for little runway. */
const PAST_HORIZON_MS = 5500;

const between = (least, most) => least + Math.random() * (most - least);
export const pick = (items) => items[Math.floor(Math.random() * items.length)];
/** Some are over before a call's time-out, and some are not. */
const spell = () => sleep(between(0.2, 1.5) * TIMEOUT_MS);

/**
 * The faults, by name, in tracks that run side by side. Each is given a seat of its own (a `worker` with its `link`
 * and `clock`), and ends with all mended.
 */
export function tracksOf({ fleet, server, reserves, refill, withSeat }) {
  const replace = (end) => async (seat) => {
    await fleet[end](seat.worker);
    await refill(seat);
  };
  const onLink = (fault) => async (seat) => {
    await fault(seat.link);
    seat.link.heal();
  };
  const lasting = (begin) =>
    onLink(async (link) => {
      await begin(link);
      await spell();
    });
  const onServer = (begin, end) => async () => {
    await server[begin]();
    await spell();
    await server[end]();
  };

  const processes = {
    SIGKILL: replace('kill'),
    'clean restart': replace('stop'),
    'clock step': async ({ clock }) => {
      clock.set(pick([-3600, -1, 1, 3600]) * Math.ceil(between(0, 3)));
      // Long enough for the process to look at its clock.
      await sleep(2000);
    },
  };
  const pauses = {
    SIGSTOP: ({ worker }) => fleet.freeze(worker, spell),
    async 'SIGSTOP past the horizon'({ worker }) {
      let rival;
      await fleet.freeze(worker, async () => {
        await sleep(PAST_HORIZON_MS);
        // A new process looks for a node number now. On SQLite it may have to wait for the frozen one's lock.
        rival = withSeat(replace('kill'));
        await Promise.race([rival, sleep(2 * TIMEOUT_MS)]);
      });
      await rival;
    },
  };
  if (!server) return [processes, pauses, { 'file locked': lasting((link) => link.cut()) }];
  const store = {
    'link cut': lasting((link) => link.cut()),
    'link slow': lasting((link) => link.delay(between(20, 300))),
    'replies lost': lasting((link) => link.swallow('replies')),
    'cut after commit': onLink((link) => link.cutAfterRequest(reserves)),
    'late reply': onLink((link) => link.delayReply(reserves, 1.2 * TIMEOUT_MS)),
    'server frozen': onServer('freeze', 'thaw'),
    'server killed': onServer('kill', 'restart'),
  };
  return [processes, pauses, store];
}
