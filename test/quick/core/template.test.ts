import fc from 'fast-check';
import { expect, test } from 'vitest';
import { define } from '../../../src/core/definition.js';
import { MintError } from '../../../src/core/errors.js';
import { Template } from '../../../src/core/template.js';

const templateOf = (pattern: string, more = {}) =>
  new Template(define({ kind: 'template', pattern, ...more }) as never);

// Few characters, shared by literals and fields, so that a text that can split in two ways does.
const PIECES = ['{a}', '{b}', '{c:1}', '{node}', '{date:yy}', '{date:MM}', '{check:mod11-2}', '1', 'X', '-', '-', '1-'];
const PARAMS = { a: ['1', 'x', '11', '1X', 'X1', '111'], b: ['1', 'X', '11', '1X', 'X1'], c: ['1', 'X'] };
const INSTANTS = [Date.UTC(2011, 10), Date.UTC(2111, 10), Date.UTC(2012, 0)];

const patterns = fc
  .tuple(fc.shuffledSubarray(PIECES, { maxLength: 6 }), fc.nat(6), fc.constantFrom('{seq}', '{seq}', '{seq:3}'))
  .map(([pieces, at, seq]) => pieces.toSpliced(at, 0, seq).join(''));

/** Every input from a small set, with the text that it prints. */
function* prints(pattern: string, template: Template) {
  let choices = [{}];
  for (const [name, values] of Object.entries(PARAMS))
    if (new RegExp(`\\{${name}[:}]`).test(pattern))
      choices = choices.flatMap((params) => values.map((value) => ({ ...params, [name]: value })));
  for (const params of choices)
    for (const nowMs of pattern.includes('date') ? INSTANTS : [0]) {
      const around = template.surround(template.bind(params), nowMs);
      for (const node of pattern.includes('node') ? [1, 11] : [0])
        for (const value of [1n, 11n, 111n])
          yield { params, value, scope: around.counter, text: template.print(around, value, node) };
    }
}

function forAcceptedPatterns(numRuns: number, check: (pattern: string, template: Template) => void) {
  const property = fc.property(patterns, (pattern) => {
    let template: Template;
    try {
      template = templateOf(pattern);
    } catch (error) {
      expect(error).toBeInstanceOf(MintError);
      fc.pre(false);
    }
    check(pattern, template);
  });
  fc.assert(property, { seed: 1, numRuns });
}

test('different counters or values never print the same text, even with case ignored', () => {
  forAcceptedPatterns(2000, (pattern, template) => {
    const sources = new Map();
    for (const { scope, value, text } of prints(pattern, template)) {
      const source = `${value} of ${scope}`;
      const other = sources.get(text.toLowerCase()) ?? source;
      if (other !== source) throw new Error(`${pattern} prints ${text} for ${source} and for ${other}`);
      sources.set(text.toLowerCase(), source);
    }
  });
});

test('a text decodes to the fields that it was printed from', () => {
  forAcceptedPatterns(300, (pattern, template) => {
    for (const { params, value, text } of prints(pattern, template)) {
      const fields = template.decode(text);
      if (BigInt(fields.seq) !== value || Object.keys(params).some((name) => fields[name] !== params[name]))
        throw new Error(`${pattern} reads ${text} as ${JSON.stringify(fields)}`);
    }
  });
});

test.each(['{shop}{date:yy}{seq}', '{shop}X{seq}', '{node}1{seq}', '{a}{b}-{seq:3}', '{node}{c:1}X{seq}'])(
  '%s is refused, as its text splits in two ways',
  (pattern) => expect(() => templateOf(pattern)).toThrow('both vary in width'),
);

test('a counter is named by what is printed, in the time zone of the key', () => {
  const template = templateOf('{shop}-{date:yyMMdd}-{seq:2}', { timeZone: 'Asia/Shanghai' });
  const scope = (params, iso) => template.surround(template.bind(params), Date.parse(iso)).counter;
  expect(scope({ shop: 'ACME' }, '2026-12-31T15:59:59Z')).toBe('acme/26/12/31');
  expect(scope({ shop: 'acme' }, '2026-12-31T16:00:00Z')).toBe('acme/27/01/01');
  expect(scope({ shop: 'acme', date: '2126-12-31' }, '2030-01-01T00:00:00Z')).toBe('acme/26/12/31');
});
