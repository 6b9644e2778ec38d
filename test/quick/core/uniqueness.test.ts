import fc from 'fast-check';
import { expect, test } from 'vitest';
import { MintError } from '../../../src/core/errors.js';
import type { Template } from '../../../src/core/template/template.js';
import { frozenText } from '../../../src/gapless/definition.js';
import { call, definitionOf, templateOf } from './templates.js';

/** Runs `check` on those of the drawn definitions that are accepted. */
function forAccepted(definitions, numRuns: number, check: (template: Template, definition) => void) {
  const property = fc.property(definitions, ({ pattern, ...more }) => {
    let template: Template;
    try {
      template = templateOf(pattern, more);
    } catch (error) {
      if (!(error instanceof MintError)) throw error;
      fc.pre(false);
    }
    check(template, { pattern, ...more });
  });
  fc.assert(property, { seed: 1, numRuns });
}

/** Fails if one key comes with two values. */
function oneToOne() {
  const seen = new Map<string, string>();
  return (key: string, value: string) => {
    const other = seen.get(key) ?? value;
    if (other !== value) throw new Error(`${key} stands for ${value} and for ${other}`);
    seen.set(key, value);
  };
}

// Few characters, shared by literals and fields, so that a text that can split in two ways does.
const FIELDS = [
  '{a}',
  '{s:shared}',
  '{c:1}',
  '{t:text}',
  '{u:text}',
  '{v:1:text}',
  '{node}',
  '{date:yy}',
  '{d:digits}',
  '{date:R}',
];
const CHECKS = ['{check:mod11-2}', '{check:iban}'];
const LITERALS = ['', '', '1', 'X', 'x', '-', '-', '-', '-', '1-', '-1-', '/', 'é'];
const SEQS = [
  '{seq}',
  '{seq:1+}',
  '{seq:2+}',
  '{seq:4}',
  '{seq:base36}',
  '{seq:base32}',
  '{seq:base62}',
  '{seq:2+:base25}',
  '{seq:base36:lower}',
  '{seq:2+:custom}',
];
const PARAMS = {
  a: ['1', 'x', '11', '1X', 'X1', '1X1'],
  s: ['1', 'X', '11', '1X1'],
  c: ['1', 'X'],
  d: ['1', '11'],
  t: ['1', '-', '11', '1-', '-1', '1-1', '1X1', '1é1', '1É1', '1e\u03011'],
  u: ['1', '-', '11', '1-', '-1', '1-1', '1X1', '1é1'],
  v: ['1', '-'],
};
/** These print 1, 11, X and 1X1 in one alphabet or another. */
const VALUES = [1n, 11n, 111n, 29n, 33n, 37n, 63n, 1953n, 2485n];

const fieldPatterns = fc
  .tuple(
    fc.shuffledSubarray([...FIELDS, ...CHECKS], { minLength: 1, maxLength: 3 }),
    fc.nat(3),
    fc.constantFrom(...SEQS),
    fc.array(fc.constantFrom(...LITERALS), { minLength: 4, maxLength: 4 }),
  )
  .map(([fields, at, seq, literals]) => ({
    pattern: fields
      .toSpliced(at, 0, seq)
      .map((field, i) => field + literals[i])
      .join(''),
    alphabet: seq.includes('custom') ? 'X1I' : undefined,
  }));

/** Every call from a small set, with what it gets. */
function* calls(template: Template, pattern: string) {
  let choices = [{}];
  for (const [name, values] of Object.entries(PARAMS))
    if (new RegExp(`\\{${name}[:}]`).test(pattern))
      choices = choices.flatMap((params) => values.map((value) => ({ ...params, [name]: value })));

  for (const params of choices)
    for (const nowMs of pattern.includes('date') ? [Date.UTC(2011, 0), Date.UTC(2001, 9), Date.UTC(2001, 10)] : [0]) {
      const around = template.surround(template.bind(params), nowMs);
      for (const node of pattern.includes('node') ? [1, 11] : [0])
        for (const value of VALUES)
          yield { params, value, counter: around.counter, id: template.print(around, value, node) };
    }
}

test('different counters or values never print the same ID, even with case ignored unless it is in base62', () => {
  forAccepted(fieldPatterns, 1500, (template, { pattern }) => {
    const note = oneToOne();
    for (const { id, counter, value } of calls(template, pattern))
      note(pattern.includes('base62') ? id : id.toLowerCase(), `${value} of ${counter}`);
  });
});

test('an ID decodes to the parameters that it was printed from', () => {
  forAccepted(fieldPatterns, 60, (template, { pattern }) => {
    for (const { id, params } of calls(template, pattern)) {
      const fields = template.decode(id);
      if (Object.keys(params).some((name) => fields[name] !== params[name].normalize('NFC')))
        throw new Error(`${id} is read as ${JSON.stringify(fields)}`);
    }
  });
});

const datePatterns = fc.record({
  pattern: fc
    .shuffledSubarray(['yyyy', 'yy', 'FFFF', 'FF', 'NNNN', 'NN', 'GGGG', 'GG', 'MM', 'MMM', 'ww', 'dd'], {
      minLength: 1,
      maxLength: 4,
    })
    .map((letters) => `{date:${letters.join('.')}}-{seq}`),
  reset: fc.constantFrom(undefined, 'year', 'month', 'week', 'day'),
  yearStart: fc.constantFrom(1, 2, 4, 12),
  scoped: fc.constant(true),
});

/** Both sides of the turns of years, fiscal years, weeks and centuries. */
const DAYS = [1999, 2000, 2024, 2025, 2026, 2027, 2099, 2100, 2126].flatMap((year) =>
  ['01-01', '01-03', '01-04', '01-31', '02-01', '03-31', '04-01', '11-30', '12-01', '12-28', '12-30', '12-31'].map(
    (day) => `${year}-${day}`,
  ),
);

test('in one scope, dates that print alike share a counter, and no two scopes do', () => {
  forAccepted(datePatterns, 300, (template) => {
    const [counterOfId, scopeOfCounter] = [oneToOne(), oneToOne()];
    for (const scope of ['a', 'A', '01/a'])
      for (const date of DAYS) {
        const { id, counter } = call(template, { scope, params: { date } });
        counterOfId(`${id} in ${scope}`, counter);
        scopeOfCounter(counter, scope);
      }
  });
});

test('a counter serves exactly one period, and is known to begin after the periods before it', () => {
  const DAY_MS = 86_400_000;
  const periodOf = (date: Date, reset: string, yearStart: number) =>
    ({
      year: Math.floor((date.getUTCFullYear() * 12 + date.getUTCMonth() + 1 - yearStart) / 12),
      month: date.getUTCFullYear() * 12 + date.getUTCMonth(),
      // 5 January 1970 was a Monday.
      week: Math.floor((date.getTime() / DAY_MS - 4) / 7),
      day: date.getTime(),
    })[reset];
  const days = DAYS.filter((day) => day.startsWith('202')).map((day) => new Date(day));
  // An ISO year, printed alone, is a period of its own.
  const definitions = datePatterns.filter(({ pattern, reset }) => reset && (reset !== 'year' || /[yFN]/.test(pattern)));

  forAccepted(definitions, 100, (template, { reset, yearStart }) => {
    const [periodOfCounter, counterOfPeriod] = [oneToOne(), oneToOne()];
    const then = new Date('2026-01-03');
    for (const date of days) {
      const { counter } = call(template, { scope: '9/9', params: { date } });
      const period = periodOf(date, reset, yearStart);
      periodOfCounter(counter, `${period}`);
      counterOfPeriod(`${period}`, counter);
      expect(template.isAfter(counter, then.getTime()), counter).toBe(period > periodOf(then, reset, yearStart));
    }
  });
});

test("a counter's name follows from the fields that a gapless series freezes, and from none that can change", () => {
  const definitions = fc.record(
    {
      pattern: fc
        .shuffledSubarray(['{date:yyyy}', '{date:yy}', '{date:MM}', '{date:dd}', '{date:FF}', '{a}'], { minLength: 1 })
        .map((fields) => `${fields.join('/')}-{seq:4}`),
      reset: fc.constantFrom('never', 'year', 'month', 'day'),
      timeZone: fc.constant('+08:00'),
      yearStart: fc.constantFrom(1, 4),
      yearOffset: fc.constantFrom(0, 543),
      dayStart: fc.constantFrom('00:00', '05:00'),
      scoped: fc.boolean(),
      start: fc.nat(100),
      max: fc.integer({ min: 100, max: 99_999 }),
      maxLength: fc.integer({ min: 30, max: 1000 }),
      step: fc.integer({ min: 1, max: 100 }),
      maxStep: fc.integer({ min: 100, max: 1000 }),
      runwaySeconds: fc.nat(1000),
      description: fc.string(),
      strict: fc.boolean(),
    },
    { requiredKeys: ['pattern'] },
  );

  forAccepted(definitions, 500, (template, { pattern, ...more }) => {
    const frozen = JSON.parse(frozenText(definitionOf(pattern, more) as never));
    const made = {
      scope: more.scoped ? 's' : undefined,
      params: pattern.includes('{a}') ? { a: 'x' } : {},
      nowMs: Date.UTC(2026, 11, 31, 20),
    };
    expect(call(template, made).counter).toBe(call(templateOf(pattern, frozen), made).counter);
  });
});
