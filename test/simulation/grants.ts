import { reservedTo } from '../../src/ledger/store.js';
import type { Stage } from './operations.js';
import { geometriesOf, placeOf } from './places.js';

const nameOf = (process, keeper: string, { table, generation, counter }) =>
  `${process.name} ${keeper} ${table} ${generation} ${counter}`;

/** A witness's row has the lane's database in its name. */
const keeperOf = ({ key }, guard): string => (key.startsWith('@') ? key : `${JSON.parse(guard.body).index}/${key}`);

/**
 * Holds each counted ID to the one rule itself: its row, and the witness's if there is one, must have been moved over it
 * by writes of the process that has it. A breach shows as a repeat only if a rival comes in the same few calls.
 */
export function watchGrants({ world, fleet, judge }: Stage): void {
  /** By process, keeper and row. */
  const moves = new Map<string, [bigint, bigint][]>();

  fleet.watch(({ process, method, args: [address, request, guard], result }) => {
    if (method !== 'reserve' || typeof result !== 'object') return;
    const { before } = result;
    const to = reservedTo(before, request);
    if (to === before) return;
    const name = nameOf(process, keeperOf(address, guard), address);
    moves.set(name, [[before, to], ...(moves.get(name) ?? [])]);
  });

  // A version of the generation before may happen to fit, but seldom does.
  fleet.watch(({ process, method, args: [address, request, guard] }) => {
    if (method !== 'handBack' || process.name.startsWith('migrate')) return;
    const { value } = request;
    const name = nameOf(process, keeperOf(address, guard), address);
    if (!moves.get(name)?.some(([, to]) => to === value))
      world.fail('hand-back', `${name}, which had not granted ${value}`);
  });

  judge.rules.add((outcome, scope, run) => {
    const { minting, key } = outcome;
    if (key.definition.kind === 'snowflake') return false;

    const faultIn = (geometry, id: bigint) => {
      const { index, row } = placeOf(outcome, scope, id, geometry);
      const grants = (keeper: string) =>
        moves.get(nameOf(minting.process, keeper, row))?.some(([from, to]) => from < row.value && row.value <= to);
      if (!grants(`${index}/${key.name}`)) return `though its lane had not granted it ${id}`;
      return geometry.witness && !grants(`@${index}/${key.name}`) && `though the witness had not granted it ${id}`;
    };
    for (const id of new Set(run)) {
      const faults = geometriesOf(minting).map((geometry) => faultIn(geometry, id));
      if (faults.every(Boolean)) return faults[0];
      if (faults[0]) world.count('ID from a grant of the generation before');
    }
    return false;
  });
}

/**
 * A lane may be asked to take values back only once its witness has. Otherwise it could fall behind, which would look like
 * a loss. That seldom shows, as whatever made the witness refuse has usually written to the lane too.
 */
export function watchHandBacks({ world, fleet }: Stage): void {
  const takenBack = new Set<string>();
  fleet.watch(({ process, method, args: [address, request, guard], result }) => {
    if (method !== 'handBack' || !JSON.parse(guard.body).witness || process.name.startsWith('migrate')) return;
    const keeper = keeperOf(address, guard);
    const name = `${nameOf(process, keeper.replace('@', ''), address)} from ${request.value} to ${request.to}`;

    if (!keeper.startsWith('@') && !takenBack.has(name)) world.fail('hand-back', `${name}, which the witness had not`);
    if (keeper.startsWith('@') && result) takenBack.add(name);
  });
}
