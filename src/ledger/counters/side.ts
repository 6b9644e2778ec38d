import { larger, MAX_VALUE } from '../../core/fields.js';
import type { Stripes } from '../../core/stripes.js';
import type { Cluster } from '../cluster/cluster.js';
import type { Database } from '../cluster/database.js';
import type { Purpose } from '../cluster/standing.js';
import type { RowPlace } from '../format/geometry.js';
import type { CounterAddress, Guard, HandBackRequest, ReserveRequest } from '../store.js';
import { grantOf, type LaneGrant } from './grant.js';

/** What a row that does not exist holds: less than any value. */
export const ABSENT = -2n;

export type Move = Omit<ReserveRequest, 'create'>;

/** The ID that a counter must stay above, by what `database` holds; or -1. */
export type BaselineIn = (database: Database) => Promise<bigint>;

export interface Written {
  database: Database;
  guard: Guard;
  /** What the row held before the write. */
  found: bigint;
  /** Undefined if there is no row, and none was to be created. */
  grant: LaneGrant | undefined;
}

/** A row as one database keeps it: the lane's own, or its witness. It remembers nothing. */
export class Side {
  /** Its database's index. */
  readonly index: number;
  readonly #cluster: Cluster;
  readonly #address: CounterAddress;
  readonly #stripes: Stripes;
  readonly #baselineIn: BaselineIn | undefined;

  constructor(cluster: Cluster, { index, address }: RowPlace, stripes: Stripes, baselineIn?: BaselineIn) {
    this.index = index;
    this.#cluster = cluster;
    this.#address = address;
    this.#stripes = stripes;
    this.#baselineIn = baselineIn;
  }

  /** Undefined until that database has shown its stamp. */
  get database(): Database | undefined {
    return this.#cluster.at(this.index);
  }

  /** The move that brings a row to at least `value`. */
  moveTo(value: bigint): Move {
    return { count: 0n, floor: larger(value, this.#stripes.valueUpTo(-1n)), limit: MAX_VALUE };
  }

  /** A read can be stale or overtaken, so it only ever tells when to write. */
  async read(): Promise<bigint> {
    const database = this.database ?? (await this.#cluster.find(this.index));
    return (await database.callBriefly((store) => store.counter(this.#address)))?.value ?? ABSENT;
  }

  async write(purpose: Purpose, request: ReserveRequest): Promise<Written> {
    const database = this.database ?? (await this.#cluster.find(this.index));
    if (database.state !== 'open') await database.refresh();

    const written = await database.guarded(purpose, (guard) => this.#send(database, guard, request));
    if (!written) throw database.refusal;
    return written;
  }

  /** False if someone else has written since, or the stamp has changed. */
  handBack(request: HandBackRequest): Promise<boolean> {
    const database = this.database as Database;
    const guard = database.guardFor('mint');
    return database.callBriefly((store) => store.handBack(this.#address, request, guard));
  }

  /** False if the guard refused. */
  async #send(database: Database, guard: Guard, wanted: ReserveRequest): Promise<Written | false> {
    const { revocations } = database.standing;
    const baseline = this.#baselineIn ? this.#stripes.valueUpTo(await this.#baselineIn(database)) : -1n;
    const request = { ...wanted, floor: larger(wanted.floor, baseline) };

    const reply = await database.callBriefly((store) => store.reserve(this.#address, request, guard));
    if (reply === 'refused') return false;
    if (reply === 'missing') return { database, guard, found: ABSENT, grant: undefined };

    const grant = grantOf({ stripes: this.#stripes, database, request, revocations }, reply);
    return { database, guard, found: reply.version === 1 ? ABSENT : reply.before, grant };
  }
}
