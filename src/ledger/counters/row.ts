import { larger, MAX_VALUE, smaller } from '../../core/fields.js';
import type { Stripes } from '../../core/stripes.js';
import type { Cluster } from '../cluster/cluster.js';
import type { Database } from '../cluster/database.js';
import type { Observer } from '../cluster/observers.js';
import type { Purpose } from '../cluster/standing.js';
import { counterAddress, placeOf } from '../format/geometry.js';
import type { KeyLane } from '../format/key-record.js';
import type { Remembered } from '../format/remembered.js';
import type { CounterAddress, Guard, Reserved, ReserveRequest } from '../store.js';
import { grantOf, type LaneGrant } from './grant.js';

type Move = Omit<ReserveRequest, 'create'>;

/** What a scope's row has beyond a root's. */
export interface Origin {
  /** The root counter's row in the same lane. */
  root: Row;
  /** The ID that the counter must stay above, or -1. */
  baseline(database: Database): Promise<bigint>;
}

/**
 * One counter's row in one lane: this process's writes to it, and what it remembers of them.
 *
 * A root counter's row is never created here, and a scope's only where its root's was found. So a row that is gone, or
 * lower than remembered, proves a loss.
 */
export class Row implements Observer {
  readonly lane: number;
  readonly stripes: Stripes;
  /** Its database's index. */
  readonly index: number;
  readonly #cluster: Cluster;
  readonly #address: CounterAddress;
  readonly #origin: Origin | undefined;
  /** The row cannot rightly lie below this, as only this process could hand it back. */
  #lastSeen: bigint | undefined;
  /** In a root counter: the highest value that this process has seen its scopes reach in this lane. */
  #highestOfScopes = -1n;
  #lastGrant: LaneGrant | undefined;
  #handBacks = 0;
  #finding: Promise<void> | undefined;

  constructor(cluster: Cluster, { lane, stripes }: KeyLane, key: string, scope: string, origin?: Origin) {
    this.lane = lane;
    this.stripes = stripes;
    this.index = placeOf(cluster.geometry, lane).index;
    this.#cluster = cluster;
    this.#address = counterAddress(cluster.geometry, lane, key, scope);
    this.#origin = origin;
  }

  /** Undefined until that database has shown its stamp. */
  get database(): Database | undefined {
    return this.#cluster.at(this.index);
  }

  /** The highest ID that this process has seen granted here. */
  get highestSeen(): bigint {
    return this.stripes.lastIdAt(this.#lastSeen ?? -1n);
  }

  /** Undefined if the row is at the limit. */
  async reserve(move: Move): Promise<LaneGrant | undefined> {
    const grant = await this.#write('mint', move);
    if (grant.to > grant.from) {
      this.#lastGrant = grant;
      return grant;
    }

    // Finding the key's end must not bar handing back the values before it.
    if (this.#lastGrant?.lastVersion === grant.version - 1) this.#lastGrant.lastVersion++;
    return undefined;
  }

  /** Brings the row to at least `value`. Its version rises even if its value stays, which bars hand-backs. */
  async lift(value: bigint): Promise<void> {
    await this.#write('administer', this.#moveTo(value));
  }

  /** `maxId` must not scan every counter of a template. So each process copies its highest value to the root's row. */
  async mirrorScopes(): Promise<void> {
    const isBehind = this.#highestOfScopes > (this.#lastSeen ?? -1n);
    if (isBehind && !this.database?.health.failure) await this.lift(this.#highestOfScopes);
  }

  /** Returns the last of this row's `grants`, and those before it that it follows with no other write in between. */
  async handBack(grants: LaneGrant[]): Promise<void> {
    const [last, ...earlier] = grants.toReversed();
    if (!last || last.revoked() || last.database.health.failure) return;
    const guard = last.database.guardFor('mint');

    let first = last;
    for (const grant of earlier) {
      if (grant.to !== first.from || grant.lastVersion !== first.version - 1) break;
      first = grant;
    }

    // Forgotten first, as the write may apply without our hearing of it.
    this.#handBacks++;
    this.#lastSeen = smaller(this.#lastSeen ?? first.from, first.from);
    const request = { version: last.lastVersion, value: last.to, to: first.from };
    await last.database.callInTurn(this.#address.key, (store) => store.handBack(this.#address, request, guard));
  }

  async check(database: Database): Promise<void> {
    const stored = await database.callBriefly((store) => store.counter(this.#address));
    // A read can be stale or overtaken, so it only tells when to check with a write.
    if (!stored || stored.value < (this.#lastSeen ?? -1n)) await this.#write('check', this.#moveTo(-1n));
  }

  remembered(): Remembered[] {
    const { key, scope } = this.#address;
    return [{ key, scope, highest: `${this.highestSeen}` }];
  }

  /** Stops watching it for a loss. */
  forget(): void {
    if (this.database) this.#cluster.losses.observersOf(this.database).forget(this);
  }

  #moveTo(value: bigint): Move {
    return { count: 0n, floor: larger(value, this.stripes.valueUpTo(-1n)), limit: MAX_VALUE };
  }

  /** For a root: resolves once a write has found the row. A burst of new scopes shares that write. */
  async #requireExisting(): Promise<void> {
    if (this.#lastSeen !== undefined) return;
    this.#finding ??= this.lift(-1n).finally(() => {
      this.#finding = undefined;
    });
    await this.#finding;
  }

  async #write(purpose: Purpose, move: Move): Promise<LaneGrant> {
    const database = this.database ?? (await this.#cluster.find(this.index));
    if (database.state !== 'open') await database.refresh();
    if (this.#origin) await this.#origin.root.#requireExisting();

    const grant = await database.guarded(purpose, (guard) => this.#send(database, guard, purpose, move));
    if (!grant) throw database.refusal;
    return grant;
  }

  /** False if the guard refused. */
  async #send(database: Database, guard: Guard, purpose: Purpose, move: Move): Promise<LaneGrant | false> {
    const { revocations } = database.standing;
    const request = await this.#requestFor(database, move);
    const [expected, handBacks] = [this.#lastSeen, this.#handBacks];
    const reply = await database.callInTurn(this.#address.key, (store) => store.reserve(this.#address, request, guard));
    if (reply === 'refused') return false;

    // A hand-back of our own may have overtaken the write, and lowered the row rightly.
    const least = handBacks === this.#handBacks ? expected : undefined;
    if (reply === 'missing' || (least !== undefined && reply.before < least)) {
      await this.#cluster.losses.prove(database, guard);
      if (reply === 'missing' || purpose === 'mint') throw database.refusal;
    }

    const grant = grantOf({ stripes: this.stripes, database, request, revocations }, reply);
    this.#remember(grant, reply);
    return grant;
  }

  async #requestFor(database: Database, move: Move): Promise<ReserveRequest> {
    if (!this.#origin) return { ...move, create: false };

    const baseline = this.stripes.valueUpTo(await this.#origin.baseline(database));
    // Only the first write to a scope's row may create it.
    return { ...move, floor: larger(move.floor, baseline), create: this.#lastSeen === undefined };
  }

  #remember({ to, database, revoked }: LaneGrant, { before, version }: Reserved): void {
    // A revoked grant is never used. The repair may not hear of it, and would then look like another loss.
    if (revoked()) return;

    this.#lastSeen = larger(this.#lastSeen ?? to, to);
    const root = this.#origin?.root;
    if (root) root.#highestOfScopes = larger(root.#highestOfScopes, to);

    const observers = this.#cluster.losses.observersOf(database);
    const isNewRow = version === 1;
    if (to > before || isNewRow) observers.noteMoved(this);
    else observers.noteSeen(this);
  }
}
