import { resolveLayout } from '../../src/core/layout.js';
import { borrowUnderLoad, type Lent } from './loans.js';
import type { Stage } from './operations.js';
import { geometriesOf } from './places.js';
import type { SimulatedProcess } from './process.js';

/** A claim reserves at least this much time from its start. */
const SHORTEST_WINDOW_MS = 5000;

/** A stretch of a node number's time that one database granted to one claim. */
interface Window {
  process: SimulatedProcess;
  claim: string;
  section: string;
  node: number;
  startMs: number;
  endMs: number;
  /** From its first tick in use to the end of its last. */
  used?: [number, number];
}

/**
 * Holds each snowflake to the one rule itself: all of its tick must lie in time that its process has reserved, by the
 * writes that a database applied, and at the witness too if there is one. No other process may have used that time. A
 * breach seldom shows as a repeat, since that takes a rival in the very same tick.
 */
export function watchWindows(stage: Stage): void {
  const { world, plan, fleet, judge } = stage;
  const windows: Window[] = [];
  const loans: Lent[] = [];
  if (!plan.restore) fleet.onTargetOpened(() => requireCopied(stage, windows));
  for (const database of fleet.databases) {
    database.onNodeWritten = (process, { section, name, body, version }, previous) => {
      const { claim, host, horizonMs: endMs } = JSON.parse(body);
      // A loan gives the lender no time of its own. A migration's copy of one still counts as a horizon.
      if (isOfClient(host) && version !== 'any') return;
      const startMs = previous?.horizonMs ?? 0;
      const node = Number(name);
      const window = windows.findLast(
        (one) => one.process === process && one.claim === claim && one.section === section && one.node === node,
      );
      // A write over a later horizon gains none of the time before that, unless a restore with no witness hides it.
      const awaitsRepair = plan.restore && !database.stamp(Number(section.split('.')[1]))?.repair;
      if (window && (startMs <= window.endMs || awaitsRepair)) window.endMs = Math.max(window.endMs, endMs);
      // Two primaries can give one version to two records. Then the other of the pair alone bounds the window's start.
      else windows.push({ process, claim, section, node, startMs: database.isForked ? 0 : startMs, endMs });
    };
  }

  judge.rules.add(({ minting, key: { definition } }, _, [id]) => {
    const { process } = minting;
    if (definition.kind !== 'snowflake') return false;
    const { epoch, unitMs, nodeBits, sequenceBits, nodeLast } = resolveLayout(definition.layout as never);
    const node = Number(BigInt.asUintN(nodeBits, nodeLast ? id : id >> BigInt(sequenceBits)));
    const tickMs = epoch + Number(id >> BigInt(nodeBits + sequenceBits)) * unitMs;
    const tick = `whose tick at ${tickMs} for node ${node}`;

    const ofNode = windows.filter((window) => window.node === node);
    // A tick may straddle the horizon at which a claim was carried over to the new generation.
    const reservedAt = (kind: string, ms: number) =>
      geometriesOf(minting)
        .map(({ generation, witness }) => `${witness ? kind : 'nodes'}.${generation}`)
        .flatMap((section) => ofNode.filter((one) => one.section === section && one.process === process))
        .findLast(({ startMs, endMs }) => startMs <= ms && ms < endMs);
    const reservedIn = (kind: string) => reservedAt(kind, tickMs + unitMs - 1) && reservedAt(kind, tickMs);
    const home = reservedIn('nodes');
    if (!home) return `${tick} it had not reserved`;
    if (!reservedIn('horizons')) return `${tick} it had not reserved at the witness`;
    if (plan.restore) return false;

    if (loans.some((loan) => overlaps(loan, node, [tickMs, tickMs + unitMs]))) return `${tick} was lent to a client`;

    const [fromMs, toMs] = home.used ?? [tickMs, tickMs];
    home.used = [Math.min(fromMs, tickMs), Math.max(toMs, tickMs + unitMs)];
    const rival = ofNode.find(
      (one) => one.process !== process && one.used?.[0] < home.used[1] && home.used[0] < one.used[1],
    );
    return rival && `${tick} lies in a window that overlaps one of ${rival.process.name}`;
  });

  function requireUnused(loan: Lent): void {
    const user = windows.find(({ node, used }) => used && overlaps(loan, node, used));
    if (user) world.fail('loan', `node ${loan.node} was lent for time that ${user.process.name} has used`);
  }
  if (plan.loans) void borrowUnderLoad(stage, loans, requireUnused);
}

const isOfClient = (host: string) => host.startsWith('client@');

const overlaps = (loan: Lent, node: number, [fromMs, toMs]: [number, number]) =>
  loan.node === node && loan.startMs < toMs && fromMs < loan.horizonMs;

/** Either database of a new pair may be the next to lose commits, so each must have a horizon past all used time. */
function requireCopied({ world, plan }: Stage, windows: Window[]): void {
  const sections = plan.migration.witness === undefined ? ['nodes.2'] : ['nodes.2', 'horizons.2'];
  for (const { node, used } of windows.filter(({ used }) => used)) {
    const lacking = sections.find(
      (section) => !windows.some((one) => one.section === section && one.node === node && one.endMs >= used[1]),
    );
    if (lacking) world.fail('horizon', `the migration gave ${lacking} no horizon past the used time of node ${node}`);
  }
}

/**
 * A claim must start from the later of the two horizons that it has read. One that starts too early is turned down by the
 * witness, and only parks the number. So this looks at its first write, at the number's home.
 */
export function watchClaims({ world, fleet }: Stage): void {
  /** What each process has read at witnesses: for a node number, its horizon, if that reading was about it. */
  const readings = new Map<string, ((node: string) => number | undefined)[]>();
  const written = new Set<string>();
  const horizonOf = (stored) => (stored ? JSON.parse(stored.body).horizonMs : 0);

  fleet.watch(({ process, method, args, result }) => {
    // A witness that was left behind by a migration says nothing of the new generation.
    const section = method === 'put' ? args[0].section : args[0];
    const reader = `${process.name} ${typeof section === 'string' && section.split('.')[1]}`;
    const earlier = readings.get(reader) ?? [];
    readings.set(reader, earlier);
    // A claim that is carried over to the new generation goes on from a horizon of its own.
    const ownHorizon = (node, stored) => `${process.name} ${node} ${horizonOf(stored)}`;
    if (method === 'put' && section === 'nodes.1') written.add(ownHorizon(args[0].name, args[0]));
    if (method === 'get' && args[0] === 'horizons.2' && written.has(ownHorizon(args[1], result)))
      earlier.push((node) => (node === args[1] ? 0 : undefined));
    else if (method === 'get' && args[0].startsWith('horizons.'))
      earlier.push((node) => (node === args[1] ? horizonOf(result) : undefined));
    if (method === 'list' && args[0].startsWith('horizons.'))
      earlier.push((node) => horizonOf(result.records.find(({ name }) => name === node)));

    const isClaim = method === 'put' && args[0].section.startsWith('nodes.') && args[0].version !== 'any';
    if (!isClaim || earlier.length === 0) return;
    const { holder, host, horizonMs } = JSON.parse(args[0].body);
    // Each renewal of a loan is a claim, and adds only the time that has passed.
    if (isOfClient(host)) return;
    // It started from one of these readings, and so from no less than the lowest.
    const seen = earlier.flatMap((reading) => reading(args[0].name) ?? []);
    if (holder && seen.length > 0 && horizonMs < Math.min(...seen) + SHORTEST_WINDOW_MS)
      world.fail('horizon', `${process.name} claimed node ${args[0].name} from before the witness's horizon`);
  });
}
