// One round of faults on one store, with or without a witness. Nothing here needs vitest.
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { fakeClock, faketimePrograms } from '../harness/clock.js';
import { Fleet } from '../harness/fleet.js';
import { STORES } from '../harness/stores.js';
import { pick, TIMEOUT_MS, tracksOf } from './faults.js';

export { faketimePrograms, STORES };

const SEATS = 5;
/** How long a long round would take with no faults. It sets the pace, up to a limit for each process. */
const MINTING_SECONDS = 50;
const MOST_PER_SECOND = 500_000;
const BETWEEN_FAULTS_MS = 500;
const GIVE_UP_MS = 60_000;

/** Keys of every kind. No text prints a time or a node, which would hide a repeat of its counter. */
function keysFor(ids) {
  const perSecond = Math.ceil(Math.min(Math.max(ids / SEATS / MINTING_SECONDS, 20_000), MOST_PER_SECOND));
  const step = Math.ceil(perSecond / 100);
  const text = { step: 10, maxStep: 100, perSecond: 200 };
  const params = { tenant: 'acme' };
  return {
    orders: { step, maxStep: 25 * step, perSecond: 0.85 * perSecond },
    tickets: { strict: true, perSecond: 20 },
    events: { kind: 'snowflake', runwaySeconds: 1, perSecond: 0.15 * perSecond },
    clicks: { kind: 'snowflake', layout: 'js-safe', runwaySeconds: 1, perSecond: 5000 },
    invoices: { kind: 'template', pattern: '{tenant}-{seq:9}', strict: true, perSecond: 10, params },
    parcels: { kind: 'template', pattern: '{tenant}-{seq:10:scrambled}{check:luhn}', ...text, params },
    legacy: { kind: 'custom', strategy: 'tagged', runwaySeconds: 1, ...text },
  };
}

async function startDatabase([role, kind]) {
  const { start, startSet = start, reserves } = STORES[kind];
  const store = await startSet();
  return { ...store, role, reserves, url: await store.newUrl() };
}

/**
 * Runs processes on the kinds of `store` and, if it is given, `witness`, under faults, until they have minted `ids` IDs
 * and every fault has struck. Gives the checker's report, with the `faults` counted by name.
 */
export async function runRound(kinds, ids) {
  const begunMs = performance.now();
  const databases = await Promise.all(Object.entries(kinds).map(startDatabase));
  const folder = mkdtempSync(join(tmpdir(), 'idmint-'));
  const fleet = new Fleet(folder, keysFor(ids), { tables: 2, timeoutMs: TIMEOUT_MS });
  const seats = [];
  const faults = {};
  let failedStarts = 0;
  let over = false;

  async function refill(seat) {
    for (const untilMs = performance.now() + GIVE_UP_MS; !over; await sleep(100)) {
      try {
        seat.worker = await fleet.start(
          { store: seat.links.store.url, witness: seat.links.witness?.url },
          seat.clock.env,
        );
        return;
      } catch (error) {
        if (error.code !== 'STORE_UNAVAILABLE' || performance.now() > untilMs) throw error;
        failedStarts++;
      }
    }
  }
  async function withSeat(fault) {
    const seat = Object.assign(pick(seats.filter(({ busy }) => !busy)), { busy: true });
    await fault(seat);
    seat.busy = false;
  }
  async function follow(track) {
    let gained = { ids: 0, atMs: performance.now() };
    for (let lap = 0; ; lap++) {
      const turns = Object.keys(track).map((title) => ({ title, place: Math.random() }));
      for (const { title } of turns.sort((a, b) => a.place - b.place)) {
        await sleep(BETWEEN_FAULTS_MS);
        fleet.read();
        if (over || (lap > 0 && fleet.ids >= ids && firstLaps === 0)) return;
        if (fleet.ids > gained.ids) gained = { ids: fleet.ids, atMs: performance.now() };
        if (performance.now() - gained.atMs > GIVE_UP_MS) throw new Error('The processes have stopped minting.');
        await withSeat(track[title]);
        faults[title] = (faults[title] ?? 0) + 1;
      }
      if (lap === 0) firstLaps--;
    }
  }

  const tracks = tracksOf({ fleet, databases, refill, withSeat });
  let firstLaps = tracks.length;
  try {
    for (let i = 0; i < SEATS; i++) {
      seats.push({ links: {}, clock: fakeClock(join(folder, `${i}`)) });
      for (const { role, link, url } of databases) seats[i].links[role] = await link(url);
    }
    await Promise.all(seats.map(refill));
    await Promise.all(tracks.map(follow));
    const report = await fleet.finish();
    return { ...report, faults, failedStarts, timeoutMs: TIMEOUT_MS, seconds: (performance.now() - begunMs) / 1000 };
  } finally {
    over = true;
    await fleet.close();
    await Promise.all(seats.flatMap(({ links }) => Object.values(links)).map((link) => link.stop()));
    await Promise.all(databases.map((database) => database.stop()));
    rmSync(folder, { recursive: true, force: true });
  }
}
