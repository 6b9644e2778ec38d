import { setTimeout as sleep } from 'node:timers/promises';

/** A machine that is busy with other work needs more, or no process can start. Outages grow with it. */
export const TIMEOUT_MS = Number(process.env.IDMINT_TIMEOUT_MS ?? 1000);
/** Longer than the window of a node number whose keys ask for little runway. */
const PAST_HORIZON_MS = 5500;
const SOME_RESERVATIONS = 50;

const between = (least, most) => least + Math.random() * (most - least);
export const pick = (items) => items[Math.floor(Math.random() * items.length)];
/** Some are over before a call's time-out, and some are not. */
const spell = () => sleep(between(0.2, 1.5) * TIMEOUT_MS);

/**
 * The faults, by name, in tracks that run side by side. Each is given a seat of its own (a `worker` with its `clock`,
 * and its `links` to the `databases`), and ends with all mended.
 */
export function tracksOf({ fleet, databases, refill, withSeat }) {
  const replace = (end) => async (seat) => {
    await fleet[end](seat.worker);
    await refill(seat);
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
  if (databases.length === 1) return [processes, pauses, outagesOf(databases[0])];

  // A pair is down if either is. So each fault waits for the processes to recover, or they would hardly mint.
  const recovered = (fault) => async (seat) => {
    await untilReserved(fleet);
    await fault(seat);
  };
  const onEach = (faultsOf) =>
    Object.fromEntries(
      databases.flatMap((database) =>
        Object.entries(faultsOf(database)).map(([title, fault]) => [`${database.role} ${title}`, recovered(fault)]),
      ),
    );
  // Restores share a track, so that the two never lose the same commits.
  return [processes, pauses, onEach(outagesOf), onEach((database) => ({ restored: () => rollBack(database, fleet) }))];
}

function outagesOf(database) {
  const { role, server, failovers, reserves } = database;
  const onLink = (fault) => async (seat) => {
    await fault(seat.links[role]);
    seat.links[role].heal();
  };
  const lasting = (begin) =>
    onLink(async (link) => {
      await begin(link);
      await spell();
    });
  const onServer = (begin, end) => () =>
    inTurn(database, async () => {
      await server[begin]();
      await spell();
      await server[end]();
    });

  const onPrimary = (begin) => () =>
    inTurn(database, async () => {
      const mend = await begin();
      await spell();
      await mend();
    });

  if (!server) return { 'file locked': lasting((link) => link.cut()) };
  return {
    'link cut': lasting((link) => link.cut()),
    'link slow': lasting((link) => link.delay(between(20, 300))),
    'replies lost': lasting((link) => link.swallow('replies')),
    'cut after commit': onLink((link) => link.cutAfterRequest(reserves)),
    'late reply': onLink((link) => link.delayReply(reserves, 1.2 * TIMEOUT_MS)),
    ...(failovers
      ? Object.fromEntries(Object.entries(failovers).map(([title, begin]) => [title, onPrimary(begin)]))
      : { 'server frozen': onServer('freeze', 'thaw'), 'server killed': onServer('kill', 'restart') }),
  };
}

/** Takes a backup, lets the processes reserve past it, and restores it. Nothing is run to repair that. */
async function rollBack(database, fleet) {
  const restore = await inTurn(database, () => database.backUp(database.url));
  await untilReserved(fleet);
  await spell();
  await inTurn(database, restore);
}

async function untilReserved(fleet) {
  const goal = fleet.total('reservations') + SOME_RESERVATIONS;
  while (fleet.total('reservations') < goal) await sleep(100);
}

/** Two tracks must not stop and start one server at once. */
function inTurn(database, work) {
  database.turn = Promise.resolve(database.turn).then(work);
  return database.turn;
}
