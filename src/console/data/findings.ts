import type { Checkup, FailingCalls, Finding, Status } from '../../core/types/console-replies.js';
import type { LaneStatus } from '../../core/types/status.js';
import { ago, count, duration, plural } from '../format.js';
import { addressOf, type HostHistory } from './history.js';
import { type Hosts, isMissed } from './hosts.js';
import type { Polled } from './requests.js';

/** Fewer wrong requests than this are a slip, and no trouble. */
const LEAST_MISTAKES = 5;
/** How long a loss that was healed is told of. The card of lanes keeps the count. */
const HEALED_NOTE_MS = 86_400_000;
const LEVELS = ['danger', 'warning', 'note'];

const danger = (message: string): Finding => ({ level: 'danger', message });
const warning = (message: string): Finding => ({ level: 'warning', message });
const note = (message: string): Finding => ({ level: 'note', message });

const REPLACING = 'A new key must start above the old IDs, or have a pattern that cannot print them.';

/**
 * What to do about each code, where the fault is the service's. What a database needs is left to the finding on its
 * lane, which goes as soon as that is done.
 */
const FAULTS: Record<string, string> = {
  EXHAUSTED: `Too few IDs are left. Raise the max if the key has room, or replace the key. ${REPLACING}`,
  STORE_UNAVAILABLE: 'A database was down, or too slow.',
  STORE_ROLLED_BACK: 'A database lost commits. For as long as it needs a repair, its lane is listed as fenced.',
  STORE_MOVED: 'The cluster was migrated.',
  STORE_MISMATCH: 'Check the store URLs, and that this idmint is new enough.',
  NO_FREE_NODE:
    'Every node number that fits is held. Run fewer processes, or retire the key and ' +
    'create one with more node bits, and the highest old ID as Above.',
  NODE_IN_USE: 'Another process holds this node number. Stop it, or leave node out of the config.',
  STRATEGY_FAILED: 'Add or mend the strategy in the config.',
  INTERNAL: 'This is a fault in idmint. The log of the server has the cause.',
};

/** The same where it is the caller's. */
const MISTAKES: Record<string, string> = {
  KEY_RETIRED: `If the key is retired, revive it or replace it. ${REPLACING} A forgotten counter stays so.`,
  UNKNOWN_KEY: 'Create the key, with a start above any IDs that are in use, or correct its name in the caller.',
  UNAUTHORIZED: 'Give the caller one of server.tokens.',
  FORBIDDEN: "Add the key to the keys of the caller's token.",
};

/** All that is wrong, the worst first. */
export function findingsOf(hosts: Hosts, checkup: Polled<Checkup>): Finding[] {
  const all = [...hosts.history.values()];
  const missed = all.filter((host) => isMissed(host, hosts));
  const heard = all.filter((host) => !missed.includes(host));
  // While no host answers, what the shown one last said is the best that is known.
  const statuses = (heard.length > 0 ? heard : all.filter((host) => host === hosts.shown)).map(({ status }) => status);

  const findings = [
    ...missed.map((host) => ofSilence(host, hosts)),
    ...ofLanes(statuses.flatMap(({ lanes }) => lanes)),
    ...ofFailingCalls(statuses.flatMap(({ failing }) => failing)),
    ...statuses.flatMap(ofServer),
    ...ofPairs(statuses),
    ...(checkup.value?.findings ?? []),
    ...(hosts.old ? [] : ofCheckup(checkup)),
  ];
  const distinct = new Map(findings.map((finding) => [finding.message, finding]));
  return [...distinct.values()].sort((a, b) => LEVELS.indexOf(a.level) - LEVELS.indexOf(b.level));
}

function ofSilence(host: HostHistory, { shown, now, failure, history }: Hosts): Finding {
  const silence = `${addressOf(host.status)} has not answered for ${duration(now - host.now.at)}.`;
  if (host !== shown) return warning(`${silence} Check that it is running.`);

  const advice = `Check that it is running${history.size > 1 ? ', or choose another server above' : ''}.`;
  return danger([silence, 'The figures here are the last that came.', advice, failure?.message].join(' ').trim());
}

/** One for each database in trouble, although each server and lane may word the cause in its own way. */
function ofLanes(ofAllHosts: LaneStatus[]): Finding[] {
  const faulty = ofAllHosts.filter(({ state }) => state !== 'up');
  const byFault = new Map(faulty.map((lane) => [`${lane.store} ${lane.state}`, lane]));

  return [...byFault.values()].map(({ store, state, error }) => {
    const alike = faulty.filter((lane) => lane.store === store && lane.state === state);
    const numbers = [...new Set(alike.map(({ lane }) => lane))];
    const subject = numbers.length === 1 ? `Lane ${numbers[0]} is` : `Lanes ${numbers.join(', ')} are`;
    return danger(`${subject} ${state === 'mismatch' ? 'mismatched' : state}. ${error}`);
  });
}

function ofServer(status: Status): Finding[] {
  const { workers, workersWanted, stopping } = status;
  if (stopping) return [warning(`${addressOf(status)} is stopping.`)];
  if (workers >= workersWanted) return [];
  return [warning(`Only ${workers} of the ${workersWanted} workers of ${addressOf(status)} answer. See its log.`)];
}

/** One for each database that lost commits. While one of its lanes is not up, the finding on that says what holds. */
function ofPairs(statuses: Status[]): Finding[] {
  const faulty = statuses.flatMap(({ lanes }) => lanes).filter(({ state }) => state !== 'up');
  const losses = statuses
    .flatMap(({ losses, healing }) => losses.map((loss) => ({ ...loss, healing })))
    .filter(({ store }) => !faulty.some((lane) => lane.store === store || lane.witness === store));

  return [...new Set(losses.map(({ store }) => store))].flatMap((store) => {
    // Several servers may have found the same loss.
    const found = losses.filter((loss) => loss.store === store && loss.count > 0);
    const agoMs = Math.min(...found.map((loss) => loss.agoMs ?? 0));
    if (agoMs > HEALED_NOTE_MS) return [];

    const times = plural(Math.max(...found.map((loss) => loss.count)), 'time');
    const loss = `${store} was found behind the other of its pair ${times}, the last ${ago(agoMs)}, as after a restore or a failover.`;
    return found.some(({ healing }) => healing)
      ? warning(`${loss} It is being healed. Until then, restore neither.`)
      : note(`${loss} It is healed, and needs no repair.`);
  });
}

function ofFailingCalls(ofAllHosts: FailingCalls[]): Finding[] {
  const sums = new Map<string, FailingCalls>();
  for (const calls of ofAllHosts) {
    const id = `${calls.code} ${calls.key}`;
    const sum = sums.get(id) ?? { ...calls, count: 0 };
    const agoMs = Math.min(sum.agoMs, calls.agoMs);
    sums.set(id, { ...sum, count: sum.count + calls.count, agoMs, mended: sum.mended && calls.mended });
  }

  return [...sums.values()]
    .filter((calls) => calls.code in FAULTS || calls.code === 'KEY_RETIRED' || calls.count >= LEAST_MISTAKES)
    .sort((a, b) => `${a.key} ${a.code}`.localeCompare(`${b.key} ${b.code}`))
    .map(({ code, key, count: times, agoMs, mended }) => {
      const calls = `${plural(times, 'call')}${key === null ? '' : ` to key "${key}"`}`;
      const failed = `${calls} failed with ${code}, the last ${ago(agoMs)}.`;
      if (mended) return note(`${failed} None has failed since the cause was dealt with.`);

      const advice = FAULTS[code] ?? MISTAKES[code] ?? 'The reply to the caller says what to correct.';
      return { level: code in FAULTS ? 'danger' : 'warning', message: `${failed} ${advice}`, key: key ?? undefined };
    });
}

function ofCheckup({ value, failure, old }: Polled<Checkup>): Finding[] {
  if (old) {
    const cause = failure?.message ?? 'The check is taking long.';
    return [warning(`Keys, nodes and settings cannot be checked now, so findings may be old or missing. ${cause}`)];
  }
  const omitted = value ? value.findingCount - value.findings.length : 0;
  return omitted > 0
    ? [warning(`${count(omitted)} more findings are not shown. For all of them, see idmint doctor --help.`)]
    : [];
}
