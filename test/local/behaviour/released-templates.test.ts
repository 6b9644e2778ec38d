import { join } from 'node:path';
import { pathToFileURL } from 'node:url';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { MintError } from '../../../src/core/errors.js';
import { define, lastValue } from '../../../src/core/keys/definition.js';
import { readNamed } from '../../../src/core/keys/key-fields.js';
import { isExtended } from '../../../src/core/template/parts.js';
import { parsePattern } from '../../../src/core/template/pattern.js';
import { Scrambler } from '../../../src/core/template/scramble.js';
import { Template } from '../../../src/core/template/template.js';
import { aes } from '../../../src/engine/keys/aes.js';
import { release } from '../../harness/release.js';

const OLD_FIELDS = [
  ...['{a}', '{b}', '{c:2}', '{scope}', '{text}', '{shared:2}', '{node}', '{node:3}', '{timestamp}'],
  ...['mod11-2', 'mod97-10', 'luhn', 'gs1', 'verhoeff', 'damm'].map((scheme) => `{check:${scheme}}`),
];
const NEW_FIELDS = ['{t:text}', '{s:2:shared}', '{check:iban}', '{check:mod11}', '{date:FF}', '{date:GG-ww}'];
const LITERALS = ['-', '-', '/', '.', '1', 'X', 'x', 'ΤΠΥ', '😀', '{{', '}}', '(\\'];
const OLD_SEQS = ['{seq}', '{seq:4}', '{seq:04}', '{seq:20}', '{seq:6:scrambled}'];
const OTHER_SEQS = ['{seq:3+}', '{seq:4:base36}', '{seq:5:scrambled}', '{seq:scrambled}', '{seq:4:}'];

const mostly = (usual, rare) => fc.oneof({ arbitrary: usual, weight: 9 }, { arbitrary: rare, weight: 1 });
const dates = fc
  .array(fc.constantFrom('yyyy', 'yy', 'MM', 'MM', 'M', 'dd', 'HH', 'mm', 'ss', 'SSS', '-', ':'), { maxLength: 4 })
  .map((letters) => `{date:${letters.join('')}}`);
const oldPieces = fc.oneof(fc.constantFrom(...OLD_FIELDS), fc.constantFrom(...LITERALS), dates);

const definitions = fc.record({
  kind: fc.constant('template'),
  pattern: fc
    .tuple(
      fc.array(mostly(oldPieces, fc.constantFrom(...NEW_FIELDS)), { maxLength: 6 }),
      fc.nat(6),
      mostly(fc.constantFrom(...OLD_SEQS), fc.constantFrom(...OTHER_SEQS)),
    )
    .map(([pieces, at, seq]) => pieces.toSpliced(at, 0, seq).join('')),
  reset: fc.constantFrom(undefined, undefined, undefined, undefined, 'never', 'year', 'month', 'week', 'day'),
  timeZone: fc.constantFrom(undefined, undefined, undefined, 'America/St_Johns'),
});

const calls = fc.record({
  value: fc.bigInt(0n, 9999n),
  node: fc.nat(999),
  nowMs: fc.integer({ min: Date.UTC(2002, 0), max: Date.UTC(2200, 0) }),
  date: fc.constantFrom(undefined, '2028-02-29', '1949-12-31T23:59:58.5'),
  param: fc.constantFrom('aB', 'X1', 42),
});

function attempt(work) {
  try {
    return work();
  } catch (error) {
    if (error.name !== MintError.name) throw error;
    return undefined;
  }
}

const SECRET = '5a'.repeat(32);

function surround(template, pattern, { nowMs, date, param }) {
  const names = Array.from(pattern.matchAll(/\{(a|b|c|scope|text|shared)[:}]/g), ([, name]) => name);
  const params = Object.fromEntries(names.map((name) => [name, param]));
  return template.surround(template.bind(pattern.includes('{date') ? { ...params, date } : params), nowMs);
}

function releasedOutcome(template, pattern, call) {
  const around = surround(template, pattern, call);
  const id = template.print(around, call.value, call.node, SECRET);
  return { id, counter: around.scope, fields: template.decode(id) };
}

function outcome(template, pattern, call) {
  const around = surround(template, pattern, call);
  const { scrambled } = template;
  const scrambler = scrambled && new Scrambler(aes(SECRET), scrambled.radix, scrambled.width, around.counter);
  const id = template.print(around, scrambler?.scramble([call.value])[0] ?? call.value, call.node);
  return { id, counter: around.counter, fields: template.decode(id) };
}

test('what the release accepts is stored, counted, printed and decoded as it was; the rest counts as extended', async () => {
  const load = (name) => import(pathToFileURL(join(release(1).folder, 'dist/core', name)).href);
  const old = { ...(await load('definition.js')), ...(await load('template.js')) };
  const seen = { old: 0, new: 0 };

  const property = fc.property(definitions, calls, (given, call) => {
    const was = attempt(() => old.define(old.readNamed(given)));
    const is = attempt(() => define(readNamed(given)));
    if (!was) {
      if (!is) return;
      seen.new++;
      expect(parsePattern(is).some(isExtended)).toBe(true);
      return;
    }

    seen.old++;
    expect(JSON.stringify(is)).toBe(JSON.stringify(was));
    expect(parsePattern(is).some(isExtended)).toBe(false);
    expect(lastValue(is)).toBe(old.lastValue(was));
    expect(outcome(new Template(is), is.pattern, call)).toEqual(
      releasedOutcome(new old.Template(was), was.pattern, call),
    );
  });
  fc.assert(property, { seed: 1, numRuns: 5000 });

  expect(seen.old).toBeGreaterThan(1000);
  expect(seen.new).toBeGreaterThan(200);
});
