import { databasesOf, faultless, type Plan, type Shape } from './plan.js';
import type { Random } from './random.js';

/** What a seed with a witness decides beyond the rest. */
export interface LossPlan {
  kinds: ('rollback' | 'fork')[];
  /** The chance of a loss before each call to a database that may have one. */
  rate: number;
  /** The databases that may lose commits, in the first generation and in the second. No two of them are a pair. */
  losers: [number[], number[]];
  /** Whether the other of a pair takes its turn once a loss is healed. */
  inTurns: boolean;
  /** The database that is gone for good before the migration. */
  gone: number | undefined;
}

/** Gives a plan a witness, before its migration or after it or both, and losses in place of a restore and a repair. */
export function withWitness(plan: Plan, random: Random): Plan {
  const story = random.pick([
    ...['losses', 'losses', 'losses', 'losses', 'losses', 'in turns', 'in turns', 'no loss', 'nothing fails'],
    ...['add', 'change', 'remove', 'gone'],
  ]);
  const shape = story === 'add' ? plan.shape : witnessed(plan.shape, [0, 1, 2, 3], random);
  const losers = pickLosers(shape, random);
  const gone = story === 'gone' ? losers[0] : undefined;
  const migration = ['add', 'change', 'remove', 'gone'].includes(story)
    ? planMove(story, shape, gone, random)
    : undefined;

  const kinds = random.pick<LossPlan['kinds']>([['rollback'], ['fork'], ['rollback', 'fork']]);
  const losses: LossPlan = {
    kinds: story === 'no loss' || story === 'nothing fails' ? [] : kinds,
    rate: random.spread(0.005, 0.15),
    losers: [losers, migration ? pickLosers(migration, random) : []],
    inTurns: story === 'in turns',
    gone,
  };

  // A healing pass waits for `timeoutMs`, and a run should see some end.
  const timeoutMs = random.pick(losses.inTurns ? [500] : [500, 500, 1000, 2000]);
  const loadMs = losses.inTurns ? random.integer(8000, 14_000) : random.integer(2000, 7000);
  const format = story === 'add' ? random.pick([1, 2, 3]) : 3;
  const whole = { ...plan, shape, migration, losses, timeoutMs, loadMs, format, restore: false, upgrade: false };
  return story === 'nothing fails' ? faultless(whole) : whole;
}

/** Databases that may all lose commits: a witness or some of its members, or one of several peers. */
export function pickLosers({ databases, witness }: Shape, random: Random): number[] {
  if (witness === undefined) return [];
  if (witness === 'peers') return [random.pick(databases)];
  return random.chance(0.35) ? [witness] : random.shuffled(databases).slice(0, random.integer(1, databases.length));
}

function witnessed(shape: Shape, usable: number[], random: Random): Shape {
  const spare = usable.filter((index) => !shape.databases.includes(index));
  const peers = shape.databases.length > 1 && (spare.length === 0 || random.chance(0.6));
  return { ...shape, witness: peers ? 'peers' : random.pick(spare) };
}

function planMove(story: string, from: Shape, gone: number | undefined, random: Random): Shape {
  const usable = [0, 1, 2, 3].filter((index) => index !== gone);
  const staying = from.databases.filter((index) => index !== gone);
  const stays = staying.length > 0 && random.chance(0.5);
  const databases = stays ? staying : random.shuffled(usable).slice(0, random.integer(1, 2));
  const bare = { databases, tables: stays ? from.tables : random.integer(1, 2) };
  const to = story === 'remove' || (story === 'gone' && random.chance(0.25)) ? bare : witnessed(bare, usable, random);

  const placesOf = (shape: Shape) => `${databasesOf(shape).toSorted()} ${shape.witness}`;
  return placesOf(to) === placesOf(from) ? { ...to, tables: from.tables + 1 } : to;
}
