import type { Stage } from './operations.js';
import { keyOfRow } from './places.js';
import { databasesOf, type Shape } from './plan.js';

/**
 * When a migration opens its first target, every row there must stand for just the level that the sources have, whatever
 * was copied early. A row that is too high shows only as a gap, and one that is too low only if it is used again.
 * Only the first run after the seal lowers a row, so a later one may leave it too high.
 */
export function watchLevels(stage: Stage): void {
  const { world, plan, fleet } = stage;
  const takeovers = new Set<string>();
  fleet.watch(({ method, args: [write], result }) => {
    const filling = method === 'put' && write.name === 'stamp.2' && result && JSON.parse(write.body).filling;
    if (filling && filling !== 'early') takeovers.add(filling);
  });

  fleet.onTargetOpened(() => {
    const levels = new Map<string, bigint>();
    for (const { name, lastId } of rowsOf(stage, plan.shape, 1))
      if (lastId > (levels.get(name) ?? -2n)) levels.set(name, lastId);

    for (const { name, lastId, nextId } of rowsOf(stage, plan.migration, 2)) {
      const level = levels.get(name);
      if (level === undefined || (level < nextId && (lastId <= level || takeovers.size > 1))) continue;
      world.fail('copy', `${name} goes on with ${nextId} after the migration, though it had got to ${level}`);
    }
  });
}

/** Each row's last ID and its next, worked out from the design. */
function rowsOf({ fleet }: Stage, shape: Shape, generation: number) {
  const members = shape.databases.length;
  const lanes = BigInt(members * shape.tables);
  const first = fleet.databases[shape.databases[0]];

  return databasesOf(shape).flatMap((index) => {
    const database = fleet.databases[index];
    return database.rows().flatMap((row) => {
      const record = first.record(`keys.${generation}`, keyOfRow(row));
      if (row.generation !== generation || !record) return [];

      const [start, width] = [BigInt(record.definition.start), BigInt(record.width)];
      const member = /^@(\d+)/.exec(row.key)?.[1] ?? database.stamp(generation).index;
      const lane = BigInt(row.table * members + Number(member));
      const idOf = (value: bigint) => {
        if (value < start || record.definition.strict) return value;
        return start + (((value - start) / width) * lanes + lane) * width + ((value - start) % width);
      };
      const value = database.counter(row);
      return { name: `${keyOfRow(row)} (${row.counter})`, lastId: idOf(value), nextId: idOf(value + 1n) };
    });
  });
}
