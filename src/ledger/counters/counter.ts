import { command } from '../../core/commands.js';
import { hasCode, MintError } from '../../core/errors.js';
import { larger, MAX_VALUE, smaller } from '../../core/fields.js';
import { type CountedDefinition, lastValue } from '../../core/keys/definition.js';
import { mustRise } from '../../core/keys/holding.js';
import { adviceOnReplacing } from '../../core/keys/replacing.js';
import type { Ask, Source } from '../../minting/buffer.js';
import { SHARE_OF_WHAT_IS_LEFT } from '../../minting/sizing.js';
import type { Cluster } from '../cluster/cluster.js';
import { mostTelling, stillMoving } from '../database/refusals.js';
import { type KeyRecord, lanesOf } from '../format/key-record.js';
import { Baselines } from './baselines.js';
import { Forgotten } from './forgotten.js';
import type { LaneGrant, Values } from './grant.js';
import { Row } from './row.js';
import type { Rulings } from './side.js';

/** After this many reservations that found the limit, the next asks only for what callers are waiting for. */
const TRIES_WITH_RUNWAY = 2;
const LOG_PAUSE_MS = 1000;

/** What a counter needs of the ledger. */
interface Generations {
  readonly cluster: Cluster;
  readonly awaitsMove: boolean;
  /** Resolves if `error` was the refusal of a sealed `cluster`, once that has been followed. Otherwise it rejects. */
  moveOn(cluster: Cluster, error: unknown): Promise<void>;
}

export interface CounterParts {
  ledger: Generations;
  /** The key's current record. */
  record(): KeyRecord;
}

/**
 * One counter of one key. It has a row in each of the key's lanes, and chooses which to reserve from. After a migration
 * it has new rows, which know nothing of the old ones' grants or versions.
 */
export class Counter implements Source<LaneGrant> {
  readonly rising: boolean;
  readonly #parts: CounterParts;
  /** Empty for the root. */
  readonly #name: string;
  readonly #root: Counter | undefined;
  /** The generation that its rows are in. */
  #cluster: Cluster;
  #rows: Row[];
  /** In a root: what its other counters share. */
  #rulings: Required<Rulings> | undefined;
  #turn = 0;
  #loggedAt = Number.NEGATIVE_INFINITY;

  /** A key's root counter. Only `other` gives the second argument. */
  constructor(parts: CounterParts, other?: { name: string; root: Counter }) {
    this.#parts = parts;
    this.#name = other?.name ?? '';
    this.#root = other?.root;
    this.#cluster = parts.ledger.cluster;
    this.#rows = this.#newRows();
    this.rising = other?.root.rising ?? mustRise(this.#definition);
  }

  timedOut(): MintError | undefined {
    return this.#parts.ledger.awaitsMove ? stillMoving() : undefined;
  }

  /**
   * Goes on in the ledger's present generation. The migration lifted every lane past all that any had granted, so the
   * new rows are expected to hold what the old ones were seen to. If they do not, commits were lost before the copy.
   */
  followMove(): void {
    const { cluster } = this.#parts.ledger;
    if (cluster === this.#cluster) return;

    const reached = this.#rows.flatMap((row) => row.surelyReached ?? []);
    this.unwatch();
    this.#cluster = cluster;
    this.#rulings = undefined;
    this.#turn = 0;
    this.#rows = this.#newRows();
    if (reached.length > 0) for (const row of this.#rows) row.expect(reached.reduce(larger));
  }

  /** For a root: another counter of its key. */
  other(name: string): Counter {
    return new Counter(this.#parts, { name, root: this });
  }

  /** For a root. */
  get rulings(): Required<Rulings> {
    const cluster = this.#cluster;
    const record = this.#parts.record();
    this.#rulings ??= {
      baselines: new Baselines(cluster.geometry, record.name, record.definition),
      forgotten: new Forgotten(record, cluster.geometry, cluster),
    };
    return this.#rulings;
  }

  /** The highest ID that this process has seen granted. */
  get highestSeen(): bigint {
    return this.#rows.reduce((highest, row) => larger(highest, row.highestSeen), -1n);
  }

  async reserve(ask: Ask): Promise<LaneGrant[]> {
    this.followMove();
    const cluster = this.#cluster;
    const { host, lanes } = cluster;
    let failures: Map<number, unknown> | undefined;
    let usedUp: Set<Row> | undefined;

    for (const row of this.#rowsToTry()) {
      // A database that has failed in one lane is not waited for again in another.
      if (failures?.has(row.index) || usedUp?.has(row)) continue;
      const begunAt = host.monotonicMs();
      try {
        const grant = await this.#reserveIn(row, ask);
        if (!grant) {
          failures ??= new Map();
          usedUp ??= await this.#findUsedUp(row, failures);
          continue;
        }

        lanes.countReservation(row.lane, host.monotonicMs() - begunAt);
        this.#passTurn(row, grant);
        this.#log(this.#levelFor(ask), 'reserved', row, grant);
        return [grant];
      } catch (error) {
        // Another lane might still grant, if its database has yet to hear that the counter is forgotten.
        if (hasCode(error, 'KEY_RETIRED')) throw error;
        lanes.countFailure(row.lane);
        failures = (failures ?? new Map()).set(row.index, error);
      }
    }

    await this.#parts.ledger.moveOn(cluster, mostTelling([...(failures?.values() ?? [])]) ?? this.#exhausted());
    // Some of the callers may have left during the wait, so the buffer is to ask anew.
    return [];
  }

  /** A grant of an earlier generation belongs to none of the rows, and is left as a gap. */
  async handBack(grants: LaneGrant[]): Promise<void> {
    const handBackTo = async (row: Row): Promise<void> => {
      const range = await row.handBack(grants.filter(({ stripes }) => stripes === row.stripes));
      if (range) this.#log('info', 'handed back', row, range);
    };
    await Promise.allSettled(this.#rows.map(handBackTo));
  }

  /** Makes every later ID exceed `past`. */
  async advance(past: bigint): Promise<void> {
    await Promise.all(this.#rows.map((row) => row.lift(row.stripes.valueUpTo(past))));
  }

  /** For a root counter: brings it level with the highest of its key's other counters. It never rejects. */
  async mirrorOthers(): Promise<void> {
    await Promise.allSettled(this.#rows.map((row) => row.mirrorOthers()));
  }

  /** Stops watching its rows for a loss. */
  unwatch(): void {
    for (const row of this.#rows) row.unwatch();
  }

  get #definition(): CountedDefinition {
    return this.#parts.record().definition as CountedDefinition;
  }

  #newRows(): Row[] {
    const cluster = this.#cluster;
    const record = this.#parts.record();
    const root = this.#root;
    if (!root) return lanesOf(record, cluster.geometry).map((lane) => new Row(cluster, lane, record.name, ''));

    root.followMove();
    return root.#rows.map(
      (row) => new Row(cluster, row, record.name, this.#name, { root: row, rulings: root.rulings }),
    );
  }

  /** In turn, but those in databases that are up come first. */
  #rowsToTry(): Row[] {
    if (this.#rows.length === 1) return this.#rows;
    const inTurn = [...this.#rows.slice(this.#turn), ...this.#rows.slice(0, this.#turn)];
    // Asked once, as a rest may end at any moment.
    const up = inTurn.filter((row) => row.isUp);
    return [...up, ...inTurn.filter((row) => !up.includes(row))];
  }

  /**
   * When one lane has nothing left, the others seldom have. To try them one after another could take longer than a call
   * may, so they are read together. A database that does not answer is added to `failures`.
   */
  async #findUsedUp(empty: Row, failures: Map<number, unknown>): Promise<Set<Row>> {
    const last = lastValue(this.#definition);
    const usedUp = new Set<Row>();
    const read = async (row: Row): Promise<void> => {
      if (await row.hasReached(last)) usedUp.add(row);
    };

    const others = this.#rows.filter((row) => row !== empty && row.isUp);
    await Promise.all(others.map((row) => read(row).catch((error) => failures.set(row.index, error))));
    return usedUp;
  }

  /** A lane keeps the turn until it has given the end of a stripe. */
  #passTurn(row: Row, { from, to }: LaneGrant): void {
    const endedStripe = to - from >= row.stripes.restOfStripe(from);
    // A row of the generation before has no place.
    const place = Math.max(0, this.#rows.indexOf(row));
    this.#turn = endedStripe ? (place + 1) % this.#rows.length : place;
  }

  /**
   * Undefined if the lane has no value left. A process holds ahead only a share of what is left of the key. Others may
   * have used the key up since we last looked, so the write's limit keeps that share, and its reply tells us.
   */
  async #reserveIn(row: Row, { count, need, after }: Ask): Promise<LaneGrant | undefined> {
    const last = lastValue(this.#definition);
    const share = BigInt(SHARE_OF_WHAT_IS_LEFT);
    const floor = row.stripes.valueUpTo(smaller(after, last));

    for (let tries = 0; ; tries++) {
      const left = larger(last - larger(row.highestSeen, after) - BigInt(need), 0n);
      const ahead = tries < TRIES_WITH_RUNWAY ? smaller(BigInt(count - need), left / (share + 1n)) : 0n;
      const limit = row.stripes.valueUpTo(last - share * ahead);

      const grant = await row.reserve({ count: larger(BigInt(need) + ahead, 1n), floor, limit });
      if (grant || ahead === 0n) return grant;
    }
  }

  /** A counter that holds nothing ahead would write a line for each ID, so only one a second is at `info`. */
  #levelFor({ count, need }: Ask): 'info' | 'debug' {
    const nowMs = this.#cluster.host.monotonicMs();
    if (count <= need && nowMs - this.#loggedAt < LOG_PAUSE_MS) return 'debug';
    this.#loggedAt = nowMs;
    return 'info';
  }

  #log(level: 'info' | 'debug', message: string, { lane, stripes }: Row, { from, to }: Values): void {
    const range = { first: `${stripes.idOf(from + 1n)}`, last: `${stripes.idOf(to)}` };
    const fields = { key: this.#parts.record().name, scope: this.#name || undefined, lane, ...range };
    this.#cluster.logger[level](fields, message);
  }

  #exhausted(): MintError {
    const last = lastValue(this.#definition);
    const maxIsTheLimit = last === BigInt(this.#definition.max) && last < MAX_VALUE;
    const { name } = this.#parts.record();
    const advice = maxIsTheLimit
      ? `Raise its max with: ${command(`keys update ${name} --max N`, this.#cluster.storeFlags)}`
      : adviceOnReplacing(this.#definition);
    return new MintError(
      'EXHAUSTED',
      `Key "${name}"${this.#name && ` for ${this.#name}`} has too few IDs left; its last value is ${last}. ${advice}`,
    );
  }
}
