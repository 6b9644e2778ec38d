import type { Database } from '../database/database.js';
import type { Purpose } from '../database/standing.js';
import type { Losses } from '../losses/losses.js';
import type { LaneGrant } from './grant.js';
import { type Expected, fallsShort, type Keeper, type Outcome } from './keeper.js';
import type { Move, Side } from './side.js';

/** A row that one database keeps. If it is gone, or lower than remembered, that database is fenced. */
export class Lone implements Keeper {
  readonly #side: Side;
  readonly #losses: Losses;

  constructor(side: Side, losses: Losses) {
    this.#side = side;
    this.#losses = losses;
  }

  get databases(): (Database | undefined)[] {
    return [this.#side.database];
  }

  async write(purpose: Purpose, move: Move, expected: Expected): Promise<Outcome> {
    const { database, guard, found, grant } = await this.#side.write(purpose, move, expected.mayBeAbsent);
    if (!grant || fallsShort(found, expected)) {
      await this.#losses.prove(database, guard);
      if (!grant || purpose === 'mint') throw database.refusal;
    }
    return { grant, reached: grant.to, moved: grant.to > found };
  }

  handBack(first: LaneGrant, last: LaneGrant): Promise<boolean> {
    return this.#side.handBack({ version: last.lastVersion, value: last.to, to: first.from });
  }

  async check(expected: Expected): Promise<void> {
    if (fallsShort(await this.#side.read(), expected)) await this.write('check', this.#side.moveTo(-1n), expected);
  }
}
