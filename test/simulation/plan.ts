import type { KeyDefinition } from '../../src/core/types/key-definition.js';
import type { KeyRules } from '../checker/history.js';
import { CALL_FAULTS, type Network } from './database.js';
import type { Random } from './random.js';
import type { LossPlan } from './witness-plan.js';

/** A few seconds before a new year in UTC, so that every period ends during a run. */
export const START_MS = Date.UTC(2027, 0) - 6000;

const FAULTS = ['crash', 'clean close', 'pause', 'outage', 'store clock jump', 'wall clock jump'] as const;
const CHANGES = ['advance', 'retire', 'update'] as const;

export interface PlannedKey {
  name: string;
  definition: KeyDefinition;
  rules: KeyRules;
  /** Whether it may rightly run out. */
  small: boolean;
  /** The parameters to call it with. */
  params: (Record<string, string> | undefined)[];
  /** The scopes to call it with, if it is scoped. */
  scopes?: string[];
}

/** The options by which a call picks one of a key's counters. */
export interface CounterPick {
  scope?: string;
  params?: Record<string, string>;
}

export interface Shape {
  /** Indexes into the run's databases. */
  databases: number[];
  tables: number;
  witness?: number | 'peers';
}

/** With the witness, if that holds no lane. */
export const databasesOf = ({ databases, witness }: Shape): number[] =>
  typeof witness === 'number' ? [...databases, witness] : databases;

/** All that a seed decides before the run begins. Each seed has only some of the faults, so that none hides another. */
export interface Plan {
  shape: Shape;
  /** One entry for each process that runs at a time: its fixed node, if it has one. */
  nodes: (number | undefined)[];
  keys: PlannedKey[];
  timeoutMs: number;
  /** How long the load runs, with faults if there are any. */
  loadMs: number;
  network: Network;
  faults: (typeof FAULTS)[number][];
  changes: (typeof CHANGES)[number][];
  /** Whether clocks start apart and drift. */
  skewed: boolean;
  migration: Shape | undefined;
  restore: boolean;
  /** The format that the store is set up in. */
  format: number;
  upgrade: boolean;
  /** Only where there is a witness, before the migration or after it. */
  losses?: LossPlan;
  /** Whether there is no fault at all, so that nothing excuses a gap. */
  nothingFails?: boolean;
  /** The chance that a process is told of the migration in advance. */
  foretold?: number;
  /** Whether the first slot's processes have `background: false`. */
  onDemand?: boolean;
  /** Whether generators ask for a hold, where they may. */
  holds?: boolean;
  /** Whether a process that was paused may wake as the copy of a snapshot. */
  snapshots?: boolean;
  /** Whether clients borrow node numbers. */
  loans?: boolean;
  /** Whether some key is scoped, and has its counters listed and forgotten. */
  manyCounters?: boolean;
}

export function plan(random: Random): Plan {
  const some = <T>(items: readonly T[], share: number) => items.filter(() => random.chance(share));
  const faulty = random.chance(0.85);
  const count = random.pick([1, 1, 2, 2, 3]);
  const numbering = random.pick(['assigned', 'assigned', 'assigned', 'fixed', 'mixed']);
  const story = random.pick(['plain', 'plain', 'plain', 'plain', 'migration', 'restore', 'migration and restore']);
  const targets = random.shuffled([0, 1, 2, 3]).slice(0, random.integer(1, 3));
  const [databases, tables] = [[0, 1, 2].slice(0, count), random.pick([1, 1, 2, 3])];
  const stays = `${targets.toSorted()}` === `${databases}`;
  const planned = {
    shape: { databases, tables },
    nodes: Array.from({ length: random.pick([1, 2, 2, 2, 3, 3]) }, (_, slot) =>
      numbering === 'fixed' ? slot : numbering === 'mixed' ? random.pick([undefined, 0, 1]) : undefined,
    ),
    keys: Array.from({ length: random.pick([1, 1, 2, 3]) }, (_, n) => planKey(random, `k${n}`)),
    timeoutMs: random.pick([500, 1000, 2000, 5000]),
    loadMs: random.integer(3000, 14_000),
    network: {
      latencyMs: random.spread(0.3, 20),
      faultRate: random.spread(0.01, 0.2),
      faults: faulty ? some(CALL_FAULTS, 0.35) : [],
    },
    faults: faulty ? some(FAULTS, 0.5) : ['clean close'],
    changes: some(CHANGES, faulty ? 0.35 : 0.7),
    skewed: faulty && random.chance(0.3),
    migration: story.includes('migration')
      ? { databases: targets, tables: stays ? tables + 1 : random.integer(1, 3) }
      : undefined,
    restore: story.includes('restore'),
    upgrade: !story.includes('migration') && random.chance(0.2),
  } satisfies Omit<Plan, 'format'>;
  return { ...planned, format: planned.upgrade ? random.pick([1, 2]) : 3 };
}

/** Several processes contend for strict keys, and nothing excuses a gap. */
export function faultless(plan: Plan): Plan {
  const keys = plan.keys.map((key) => {
    if (key.definition.kind !== 'sequence' && key.definition.kind !== 'template') return key;
    return {
      ...key,
      definition: { ...key.definition, strict: true },
      rules: { ...key.rules, order: 'strict' as const },
    };
  });
  const network = { ...plan.network, faults: [] };
  const nodes = [undefined, undefined, undefined];
  return { ...plan, keys, network, nodes, faults: [], changes: [], skewed: false, nothingFails: true };
}

/** Tells some processes of a plan's migration in advance, or all. Then, if nothing else fails, nobody may notice it. */
export function withNext(plan: Plan, random: Random): Plan {
  if (!plan.migration) return plan;
  const foretold = random.pick([0, 0.5, 1, 1, 1]);
  const maySkip = plan.restore || plan.shape.witness !== undefined;
  if (foretold < 1 || maySkip || random.chance(0.6)) return { ...plan, foretold };

  const losses = plan.losses && { ...plan.losses, kinds: [] };
  return faultless({ ...plan, foretold, losses, timeoutMs: 5000 });
}

function planKey(random: Random, name: string): PlannedKey {
  const kind = random.pick([
    'sequence',
    'sequence',
    'sequence',
    'snowflake',
    'snowflake',
    'template',
    'template',
    'custom',
  ]);
  const runwaySeconds = random.pick([0, 1, 5, 300]);
  if (kind === 'snowflake') {
    const small = {
      epoch: START_MS - random.integer(1e8, 1e9),
      unitMs: random.pick([1, 10, 250, 1000]),
      nodeBits: random.pick([2, 2, 4]),
      sequenceBits: random.pick([0, 1, 2, 4]),
      nodeLast: random.chance(0.3),
    };
    const layout = random.chance(0.8) ? small : random.pick(['default', 'js-safe', 'sonyflake'] as const);
    const definition = { kind, runwaySeconds, layout } as const;
    return { name, definition, rules: { order: 'process' }, small: false, params: [undefined] };
  }
  const start = random.pick([0n, 1n, 1n, 95n, ...(kind === 'sequence' ? [2n ** 53n - 50n, 2n ** 63n - 3000n] : [])]);
  const step = random.pick([1, 2, 3, 10, 10, 100, 1000]);
  const small = start > 2n ** 62n || random.chance(0.2);
  const max = small && start < 2n ** 62n ? start + BigInt(random.integer(5, 600)) : 2n ** 63n - 1n;
  // An update may raise the max this far.
  const raised = max < 2n ** 62n && random.chance(0.3) ? max + 200n : max;
  const counted = { runwaySeconds, start, max, step, maxStep: random.pick([null, null, step, 4 * step]) };
  const strict = kind !== 'custom' && random.chance(0.25);
  const rules = { order: strict ? 'strict' : kind === 'sequence' ? 'process' : undefined, start, max: raised } as const;
  const key = { name, rules, small, params: [undefined] };
  if (kind === 'sequence') return { ...key, definition: { kind, ...counted, strict } };
  if (kind === 'custom') return { ...key, definition: { kind, ...counted, strategy: 'joined' } };
  // Every text has three parts: what names its counter, what does not, and the counter's value.
  const scope = random.pick(['', '{shop}', '{shop}{date:yy}', '{date:yyyyMMdd}', '{date:MM}-{shop}']);
  const seq = random.pick(['{seq}', '{seq}', '{seq:3}', '{seq:3}', '{seq:12}', '{seq:12}', '{seq:6:scrambled}']);
  const pattern = `${scope}|${random.pick(['', '', '{node:1}', '{timestamp}'])}|${seq}`;
  const shops = scope.includes('shop') ? [{ shop: 'acme' }, { shop: 'ACME' }, { shop: 'b2' }] : [undefined];
  const backDated = scope.includes('date') ? [{ ...shops[0], date: '2026-12-31' }] : [];
  const definition = { kind: 'template', ...counted, strict, pattern } as const;
  return { ...key, definition, small: small || seq === '{seq:3}', params: [...shops, ...backDated] };
}

export const strategies = { joined: ({ timestamp, node, index }) => `|${node}.${timestamp}|${index}` };
