import type { Database } from '../cluster/database.js';
import type { Losses } from '../cluster/losses.js';
import type { Purpose } from '../cluster/standing.js';
import type { LaneGrant } from './grant.js';
import type { Keeper, Least, Outcome } from './keeper.js';
import { ABSENT, type Move, type Side } from './side.js';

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

  async write(purpose: Purpose, move: Move, least: Least): Promise<Outcome> {
    const { database, guard, found, grant } = await this.#side.write(purpose, { ...move, create: least() === ABSENT });
    if (!grant || found < least()) {
      await this.#losses.prove(database, guard);
      if (!grant || purpose === 'mint') throw database.refusal;
    }
    return { grant, reached: grant.to, moved: grant.to > found };
  }

  async handBack(first: LaneGrant, last: LaneGrant): Promise<void> {
    await this.#side.handBack({ version: last.lastVersion, value: last.to, to: first.from });
  }

  async check(least: Least): Promise<void> {
    if ((await this.#side.read()) < least()) await this.write('check', this.#side.moveTo(-1n), least);
  }
}
