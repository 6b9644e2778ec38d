import { useRef } from 'preact/hooks';
import type { Checkup, Finding } from '../../core/types/console-replies.js';
import { addressOf } from './history.js';
import { clock, MISSED_SECONDS, triesFor } from './hosts.js';
import type { Call } from './http.js';
import { type Polled, usePoll } from './requests.js';

/** A worker shares one checkup between all who ask, so asking often costs the store nothing. */
const EVERY_MS = 2000;
/** An age comes over the network, so two answers from one checkup differ by about this much in when it was made. */
const JITTER_SECONDS = 0.5;

/** Times are on the clock of the samples. */
interface Heard {
  checkup: Checkup;
  madeAt: number;
  heardAt: number;
}

/**
 * The checkups of all servers as one. Behind a load balancer each answer may come from another server, with a clock and
 * a config of its own, so the page asks until each of `servers` has answered.
 */
export function useCheckup(call: Call, servers: () => string[], basis: number): Polled<Checkup> {
  const byServer = useRef(new Map<string, Heard>()).current;

  async function askOne(): Promise<string> {
    const checkup = await call<Checkup>('GET', 'console/checkup');
    const address = addressOf(checkup);
    const heard = { checkup, madeAt: clock() - checkup.ageMs / 1000, heardAt: clock() };

    // Another worker of the same server may have looked later than this one.
    const known = byServer.get(address);
    const isOvertaken = known && known.madeAt > heard.madeAt + JITTER_SECONDS;
    byServer.set(address, isOvertaken ? { ...known, heardAt: heard.heardAt } : heard);
    return address;
  }

  async function askAll(): Promise<Checkup> {
    const answered = new Set([await askOne()]);
    const isAwaited = (address: string): boolean => !answered.has(address);
    for (let tries = 1; tries < triesFor(servers().length) && servers().some(isAwaited); tries++) {
      answered.add(await askOne());
    }

    for (const [address, { heardAt }] of byServer) {
      if (isAwaited(address) && clock() - heardAt > MISSED_SECONDS) byServer.delete(address);
    }
    return joined([...byServer.values()].sort((a, b) => b.madeAt - a.madeAt).map(({ checkup }) => checkup));
  }

  return usePoll(askAll, EVERY_MS, basis);
}

/** `checkups` has the latest first. A finding that only some of the servers have names them. */
function joined(checkups: Checkup[]): Checkup {
  const findings = checkups.flatMap((checkup, place) => {
    const isNew = (finding: Finding): boolean => !checkups.slice(0, place).some((later) => has(later, finding));
    return checkup.findings.filter(isNew).map((finding) => {
      const finders = checkups.filter((other) => has(other, finding)).map(addressOf);
      if (finders.length === checkups.length) return finding;
      return { ...finding, message: `On ${finders.sort().join(', ')}: ${finding.message}` };
    });
  });

  // Nodes are the store's, so the server that can read the most of it knows them best.
  const [best] = checkups.toSorted((a, b) => a.unread.length - b.unread.length) as [Checkup];
  const omitted = Math.max(...checkups.map((checkup) => checkup.findingCount - checkup.findings.length));
  return { ...best, findings, findingCount: findings.length + omitted };
}

/** Two servers may measure one fault a little apart. */
function has({ findings }: Checkup, { key, message }: Finding): boolean {
  const unmeasured = (text: string): string => text.replace(/-?\d+( ms|%)/g, '');
  return findings.some((other) => other.key === key && unmeasured(other.message) === unmeasured(message));
}
