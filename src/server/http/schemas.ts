import { z } from 'zod';
import { ERROR_CODES } from '../../core/errors.js';
import { asWord } from '../../core/fields.js';
import type { KeyField } from '../../core/keys/key-fields.js';
import { KINDS } from '../../core/keys/kinds.js';
import { RESETS } from '../../core/template/periods.js';
import type { KeyChanges as Changes } from '../../core/types/key-definition.js';

// An `id` names a schema in the OpenAPI document, and so a class in generated clients. A request's gains `Input`.
// An input's `error` finishes the sentence "VALUE is not ...". What a value means is checked by the engine.
export const text = z.string('text');
export const body = <T extends z.ZodRawShape>(shape: T) => z.looseObject(shape, 'a JSON object');
const whole = z.union([z.number(), z.string()], 'a whole number');
const inAnyCase = <T extends z.ZodType>(words: T) => z.preprocess(asWord, words);
const flag = inAnyCase(z.union([z.boolean(), z.enum(['true', 'false'])], 'true or false'));
const counterValue = whole.describe('A whole number. Past 2^53 - 1 it must be a string.');
export const scope = z.union([z.string(), z.number()], 'text or a whole number');
const AS_TEXT = 'A whole number is the same scope as its decimal text.';

/** A count, which a query gives as text. */
export function count(most: number) {
  const wanted = `a whole number from 1 to ${most}`;
  const digits = (value: unknown): unknown => (typeof value === 'string' && /^\d+$/.test(value) ? +value : value);
  return z.preprocess(digits, z.int(wanted).min(1, wanted).max(most, wanted));
}

export const KeyParam = z.object({ key: text.describe("The key's name.") });

export const Params = z
  .record(z.string(), z.union([z.string(), z.number()], 'text or a number'), 'a map of names to values')
  .meta({ id: 'Params', description: "A template's parameters." });

export const MAX_COUNT = 100_000;
/** With no default, which a generated client would send in the query beside another count in the body. */
export const idCount = count(MAX_COUNT).optional().describe('How many IDs. One if it is left out.');

export const Mint = body({
  count: idCount,
  params: Params.optional(),
  scope: scope.optional().describe(`For a scoped key, which needs one. ${AS_TEXT}`),
}).meta({ id: 'Mint', additionalProperties: false });

const Kind = z.enum(KINDS, `one of ${KINDS.join(', ')}`);

/** The compiler refuses a shape that lacks one of these fields of a key, or has another. */
type ShapeOf<Field extends KeyField> = Record<Field, z.ZodType>;

export const KeyChanges = body({
  description: text,
  runwaySeconds: whole,
  max: counterValue,
  step: whole,
  maxStep: whole.nullable(),
} satisfies ShapeOf<keyof Changes>)
  .partial()
  .meta({ id: 'KeyChanges' });

export const KeyDefinition = KeyChanges.extend({
  kind: inAnyCase(Kind),
  start: counterValue,
  strict: flag,
  scoped: flag.describe('Each scope counts by itself, so an ID is unique only within its scope.'),
  layout: z
    .union([z.string(), z.looseObject({})], "a preset's name or a map")
    .describe('A preset, or { epoch, unitMs, timeBits, nodeBits, sequenceBits, nodeLast }.'),
  above: counterValue.describe('The highest ID of the system that a snowflake key replaces.'),
  pattern: text.describe("The text of a template's IDs, or of a snowflake's."),
  timeZone: text,
  reset: inAnyCase(z.enum(RESETS, `one of ${RESETS.join(', ')}`)),
  yearStart: z
    .union([z.number(), z.string()], 'a month, or a day like 04-06')
    .describe('The month, 1 to 12, or the day, like 04-06, on which the fiscal year begins.'),
  yearOffset: whole.describe('What is added to each year that is printed.'),
  dayStart: text.describe('The time, like 04:00, at which the day begins.'),
  alphabet: text.describe('The digits of {seq:6:custom}, from zero up.'),
  maxLength: whole.describe('A call whose ID could have more characters is refused.'),
  strategy: text,
} satisfies ShapeOf<Exclude<KeyField, keyof Changes>>)
  .partial()
  .meta({ id: 'KeyDefinition' });

export const Advance = body({ past: counterValue, scope: scope.optional(), params: Params.optional() }).meta({
  id: 'Advance',
});

export const Forget = body({
  scope: scope.optional().describe(`Exactly as it was given to mint. ${AS_TEXT}`),
  // JSON leaves out a parameter that is undefined by mistake, and an empty map would then choose every value of it.
  params: Params.optional().refine((params) => !params || Object.keys(params).length > 0, 'a map with a parameter'),
  before: text.optional().describe('A day like 2027-01-01. Only the periods that ended before it go.'),
}).meta({
  id: 'Forget',
  description: 'Chooses the counters that fit all that is given.',
  minProperties: 1,
  additionalProperties: false,
});

export const Preview = body({ definition: KeyDefinition, scope: scope.optional(), params: Params.optional() }).meta({
  id: 'Preview',
});

export const decimal = z.string().regex(/^\d+$/);
const share = z.number().min(0).max(1);

const Layout = z
  .object({
    epoch: z.number(),
    unitMs: z.number(),
    timeBits: z.number(),
    nodeBits: z.number(),
    sequenceBits: z.number(),
    nodeLast: z.boolean(),
  })
  .meta({ id: 'Layout' });

const ofEveryKind = { kind: Kind, description: z.string(), runwaySeconds: z.number() };

export const Definition = z
  .object({
    start: decimal,
    max: decimal,
    step: z.number(),
    maxStep: z.number().nullable(),
    strict: z.boolean(),
    scoped: z.boolean(),
    layout: z.union([z.string(), Layout]),
    above: decimal,
    pattern: z.string(),
    timeZone: z.string(),
    reset: z.enum(RESETS),
    yearStart: z.union([z.number(), z.string()]),
    yearOffset: z.number(),
    dayStart: z.string(),
    alphabet: z.string(),
    maxLength: z.number(),
    strategy: z.string(),
  } satisfies ShapeOf<Exclude<KeyField, keyof typeof ofEveryKind>>)
  .partial()
  .extend(ofEveryKind)
  .meta({ id: 'Definition' });

export const Sample = z
  .object({ id: z.string(), params: Params })
  .meta({ id: 'Sample', description: 'A sample, and its parameters.' });

export const Counter = z
  .object({
    maxId: decimal.nullable().describe('The highest counter value reserved.'),
    updatedAt: z.date().nullable(),
    used: share,
  })
  .meta({ id: 'Counter', description: 'The counter.' });

const ListedCounter = z
  .object({
    scope: z.string().describe('Empty unless the key is scoped.'),
    params: z.record(z.string(), z.string()).describe('Those that pick the counter, in lower case.'),
    period: z.string().describe('Such as 2027-01. Empty if the counter never resets.'),
    ...Counter.shape,
  })
  .meta({ id: 'ListedCounter' });

export const CounterPage = z
  .object({
    counters: z.array(ListedCounter).describe('In no set order. It may be empty, though more are to come.'),
    cursor: z.string().nullable().describe('Gives the next page. Null after the last.'),
  })
  .meta({ id: 'CounterPage', description: "Some of the key's counters." });

export const Forgotten = z
  .object({ removedRows: z.number().describe('A counter has a row in each lane and witness where it was used.') })
  .meta({ id: 'Forgotten', description: 'The counters are gone from every database.' });

export const Key = Definition.extend({
  kind: z.union([Kind, z.string().describe('A kind that needs a newer idmint.')]),
  problem: z.string().optional().describe('Set if the key needs a newer idmint.'),
  name: z.string(),
  retired: z.boolean(),
  createdAt: z.date(),
  ...Counter.shape,
  layoutFields: Layout.optional().describe("A snowflake's layout in full, also for a preset."),
  warnings: z.array(z.string()).optional().describe('What the pattern prints that may not be meant.'),
  capacity: z
    .object({ endsAt: z.date(), nodes: z.number(), idsPerSecond: z.number() })
    .meta({ id: 'Capacity' })
    .optional(),
}).meta({ id: 'Key', description: 'The key.' });

export const Ids = z.object({ ids: z.array(z.string()) }).meta({ id: 'Ids' });

export const Bounds = z
  .object({ first: z.string(), last: z.string() })
  .meta({ id: 'Bounds', description: "Both ends are included, and are printed in the key's pattern if it has one." });

export const Decoded = z
  .union([
    z
      .object({ kind: z.literal('snowflake'), time: z.date(), node: z.number(), sequence: z.number() })
      .meta({ id: 'DecodedSnowflake' }),
    z.object({ kind: z.literal('template'), fields: z.record(z.string(), z.string()) }).meta({ id: 'DecodedTemplate' }),
  ])
  .meta({ id: 'Decoded', description: 'The fields of the ID.' });

export const ErrorCode = z
  .enum([...ERROR_CODES, 'INTERNAL'])
  .meta({ id: 'ErrorCode', description: 'Why a request failed. A later version may add codes.' });

export const Node = z
  .object({
    node: z.number(),
    holder: z.string().nullable(),
    horizon: z.date(),
    renewedAt: z.date(),
    clockOffsetMs: z.number(),
    clockRollbackMs: z.number(),
  })
  .meta({ id: 'Node' });

export const Lane = z
  .object({
    lane: z.number(),
    store: z.string(),
    witness: z.string().nullable(),
    table: z.number(),
    state: z.enum(['up', 'down', 'fenced', 'moved', 'mismatch']),
    error: z.string().nullable(),
    reservations: z.number(),
    failures: z.number(),
    latencyMs: z.number().nullable(),
  })
  .meta({ id: 'Lane' });

const KeyFigures = z
  .object({
    name: z.string(),
    kind: Kind,
    held: z.number(),
    runwaySeconds: z.number().nullable().describe("The shortest of any worker's; null if the key is idle."),
    rate: z.number(),
    minted: z.number(),
    waits: z.number(),
    waiting: z.number(),
    used: share,
  })
  .meta({ id: 'KeyFigures' });

export const Status = z
  .object({
    host: z.string(),
    port: z.number(),
    pid: z
      .number()
      .describe('Of the main process. Counts can be compared only while host, port and pid stay the same.'),
    workers: z.number(),
    ready: z.boolean(),
    node: z.number().nullable().describe('The lowest of `nodes`.'),
    nodes: z.array(z.number()).describe('The node numbers that the workers hold.'),
    clockOffsetMs: z.number(),
    keys: z.array(KeyFigures),
    lanes: z.array(Lane),
    losses: z
      .array(z.object({ store: z.string(), count: z.number() }).meta({ id: 'Losses' }))
      .describe('With a witness: how often a loss of commits left each database behind the other of its pair.'),
    healing: z.boolean().describe('Whether a worker is still bringing the databases of a pair level.'),
  })
  .meta({ id: 'Status', description: "The figures of this server's workers together." });

export const Problem = z
  .object({
    type: z.string(),
    title: z.string(),
    status: z.number(),
    detail: z.string().describe('The cause and the way out.'),
    code: ErrorCode,
    retryable: z.boolean().describe('Whether waiting can help.'),
  })
  .meta({ id: 'Problem' });
