import { wrong } from '../../core/fields.js';
import { define, isScoped, snowflakePatternOf } from '../../core/keys/definition.js';
import { readNamed } from '../../core/keys/key-fields.js';
import { has } from '../../core/keys/kinds.js';
import { checkLayoutIsCurrent, encodeSnowflake, resolveLayout, tickAt } from '../../core/layout.js';
import { partsOf } from '../../core/template/parts.js';
import { parsePattern } from '../../core/template/pattern.js';
import { Template } from '../../core/template/template.js';
import { refuseMisprints } from '../../core/template/warnings.js';
import { aes } from '../../engine/keys/aes.js';
import { templatePrinter } from '../../minting/printers.js';

/** A template's parameters as JSON has them, with no `Date`. */
type Params = Record<string, string | number>;

interface Preview {
  id: string;
  params: Params;
}

/** A real key gets its own secret when it is created, so its scrambled numbers will differ from the sample's. */
const SAMPLE_SECRET = '00'.repeat(32);

/** What a new template's or snowflake's first ID would look like. Missing parameters and a missing scope are made up. */
export function previewKey(input: object, given: { params?: Params; scope?: string | number }, nowMs: number): Preview {
  const definition = define({ kind: 'template', ...readNamed(input) });
  if (has(definition, 'layout')) {
    const layout = resolveLayout(definition.layout);
    checkLayoutIsCurrent(layout, nowMs);
    const id = encodeSnowflake(layout, tickAt(layout, nowMs), 0, 0);
    return { id: snowflakePatternOf(definition)?.print(id) ?? `${id}`, params: {} };
  }
  if (!has(definition, 'pattern')) throw wrong('kind', definition.kind, 'template or snowflake, which have a preview');
  refuseMisprints(definition);

  const word = definition.maxLength ? 'a' : 'abc';
  const samples = partsOf(parsePattern(definition), 'param').map(({ name, width, takes }) => [
    name,
    width || takes === 'digits' ? ''.padEnd(width ?? word.length, '1234567890') : word,
  ]);
  const params: Params = { ...Object.fromEntries(samples), ...given.params };
  const scope = given.scope ?? (isScoped(definition) ? word : undefined);

  const { print } = templatePrinter(new Template(definition), aes(SAMPLE_SECRET)).bind(params, scope)(nowMs, 0);
  return { id: print([BigInt(definition.start)])[0] as string, params };
}
