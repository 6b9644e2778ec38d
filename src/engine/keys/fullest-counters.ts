import { CounterNames } from '../../core/keys/counter-names.js';
import type { CountedDefinition } from '../../core/keys/definition.js';
import { has } from '../../core/keys/kinds.js';
import { clockOf, dayOf } from '../../core/template/date-settings.js';
import { CounterWalk, type FoundCounter, type WalkPosition } from '../../ledger/counters/walk.js';
import type { KeyRecord } from '../../ledger/format/key-record.js';
import type { Ledger } from '../../ledger/ledger.js';
import { FIRST_PAGE } from './counter-list.js';
import { counterInfo } from './key-info.js';

/** How long one call walks on. */
const WALK_MS = 250;

/** By key. */
type Fullest = Map<string, FoundCounter>;

/** One walk over the counters of some keys. */
interface Round {
  walk: CounterWalk;
  position: WalkPosition;
  generation: number;
  keys: Set<string>;
  fullest: Fullest;
}

/**
 * Finds each key's fullest counter among those whose period has not ended. Keys may have millions, so each call takes
 * the walk only a little further, and answers from the last whole round and from what this one has met so far.
 */
export class FullestCounters {
  readonly #ledger: Ledger;
  #round: Round | undefined;
  #lastRound: Pick<Round, 'keys' | 'fullest'> = { keys: new Set(), fullest: new Map() };

  constructor(ledger: Ledger) {
    this.#ledger = ledger;
  }

  /** The share that is used, by key. Calls must not overlap. While a database is down, the walk stands still. */
  async read(records: KeyRecord[]): Promise<Map<string, number>> {
    if (records.length === 0) return new Map();
    const isCurrent = currentTest(this.#ledger.nowMs());
    await this.#walkOn(records, isCurrent).catch(() => undefined);

    const shareOf = ({ name, definition }: KeyRecord): number => {
      const candidates = [this.#lastRound.fullest.get(name), this.#round?.fullest.get(name)];
      const levels = candidates.flatMap((found) => (found && isCurrent(found) ? [found.level] : []));
      return Math.max(0, ...levels.map((level) => counterInfo(definition as CountedDefinition, level).used));
    };
    return new Map(records.map((record) => [record.name, shareOf(record)]));
  }

  /** Whether a round has been over all of the key's counters. Until then, a fuller one may have been missed. */
  hasWalked(key: string): boolean {
    return this.#lastRound.keys.has(key);
  }

  async #walkOn(records: KeyRecord[], isCurrent: (found: FoundCounter) => boolean): Promise<void> {
    const { host, geometry } = this.#ledger.cluster;
    const round = this.#round?.generation === geometry.generation ? this.#round : await this.#newRound(records);
    this.#round = round;

    for (const endMs = host.monotonicMs() + WALK_MS; host.monotonicMs() < endMs; ) {
      const { found, next } = await round.walk.page(round.position);
      for (const counter of found) {
        const { name } = counter.record;
        const isFuller = counter.level.highest > (round.fullest.get(name)?.level.highest ?? -1n);
        if (isFuller && isCurrent(counter)) round.fullest.set(name, counter);
      }

      if (!next) {
        this.#lastRound = round;
        this.#round = undefined;
        return;
      }
      round.position = next;
    }
  }

  async #newRound(records: KeyRecord[]): Promise<Round> {
    const { cluster } = this.#ledger;
    const keys = records.map((record) => ({ record, writtenUnder: () => [record] }));
    const walk = new CounterWalk(cluster.geometry, await cluster.all(), keys);
    const names = new Set(records.map(({ name }) => name));
    return { walk, position: FIRST_PAGE, generation: cluster.geometry.generation, keys: names, fullest: new Map() };
  }
}

/** Tells whether a counter's period has yet to end at `nowMs`, or comes round again. */
function currentTest(nowMs: number): (found: FoundCounter) => boolean {
  const byKey = new Map<string, { names: CounterNames; today: string }>();
  return ({ record: { name, definition }, counter }) => {
    if (!has(definition, 'pattern')) return true;

    let key = byKey.get(name);
    if (!key) {
      key = { names: new CounterNames(definition), today: dayOf(clockOf(definition)(nowMs)) };
      byKey.set(name, key);
    }
    return !key.names.endedBefore(counter, key.today);
  };
}
