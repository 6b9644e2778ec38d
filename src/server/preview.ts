import { define, readNamed } from '../core/definition.js';
import { wrong } from '../core/fields.js';
import { parsePattern } from '../core/pattern.js';
import { Template } from '../core/template.js';
import { aes } from '../engine/aes.js';
import { templatePrinter } from '../minting/printed.js';

/** As JSON has them. */
type Params = Record<string, string | number>;

/** A real key's is made at creation, so its scrambled numbers will differ from the sample's. */
const SAMPLE_SECRET = '00'.repeat(32);

/** What a template's first ID would look like. Missing parameters are made up. */
export function previewTemplate(input: object, given: Params, nowMs: number): { id: string; params: Params } {
  const definition = define({ kind: 'template', ...readNamed(input) });
  if (definition.kind !== 'template') throw wrong('kind', definition.kind, 'template, the one kind with a preview');
  const samples = parsePattern(definition.pattern).flatMap((part) =>
    part.type === 'param' ? [[part.name, part.width ? ''.padEnd(part.width, '1234567890') : 'abc']] : [],
  );
  const params: Params = { ...Object.fromEntries(samples), ...given };
  const { print } = templatePrinter(new Template(definition), aes(SAMPLE_SECRET)).bind(params)(nowMs);
  return { id: print([BigInt(definition.start)], 0)[0] as string, params };
}
