import type { KeyFigures } from '../../core/types/console-replies.js';
import type { HostHistory } from './history.js';

/** The codes with which a key that has run dry fails. */
const DRY = /^(EXHAUSTED|NO_FREE_NODE|STORE_)/;

/** The key that would stop first if the store went away. An idle key needs no runway, and a strict one never has any. */
export function shortestRunway({ status, now }: HostHistory): KeyFigures | undefined {
  const failing = new Set(status.failing.filter(({ code, mended }) => !mended && DRY.test(code)).map(({ key }) => key));
  const storeIsAway = status.lanes.every(({ state }) => state !== 'up');

  function counts({ name, strict, retired, waiting, minted }: KeyFigures): boolean {
    if (retired) return false;
    if (failing.has(name)) return true;
    // A key that has run dry mints nothing, and so looks idle.
    const isStopped = minted > 0 && storeIsAway;
    return isStopped || (!strict && (waiting > 0 || !!now.keys.get(name)?.rate));
  }

  const keys = status.keys.filter((key) => key.runwaySeconds !== null && counts(key));
  return keys.sort((a, b) => Number(a.runwaySeconds) - Number(b.runwaySeconds))[0];
}
