import {
  isAlias,
  isMap,
  isScalar,
  isSeq,
  LineCounter,
  type Node,
  parseDocument,
  type Scalar,
  visit,
  type YAMLMap,
} from 'yaml';
import { MintError, messageOf, show } from '../../core/errors.js';
import { FieldError } from '../../core/fields.js';
import { InputFiles } from './input-files.js';
import { substitute } from './variables.js';

/** Aliases can make a small file stand for a huge one. */
const MAX_VALUES = 1_000_000;
const MAX_DEPTH = 16;
// biome-ignore lint/suspicious/noTemplateCurlyInString: it is the config's own syntax
const QUOTE = "A value that holds { or } needs quotes, such as '{seq:6}' or '${NAME}'.";
/** What to say of a line that does not parse. The first that fits is taken. */
const ADVICE: [RegExp, string][] = [
  [/\u00a0/, 'It holds a no-break space. Type a plain one.'],
  [/^\s*```/, 'Remove the ``` lines, which belong to the page that it was copied from.'],
  [/^\s*\/[/*]/, 'A comment starts with #.'],
  [/^ *\t/, 'Indent with spaces, not tabs, and check its quotes and colons.'],
  [/\{/, QUOTE],
];

/** Where a value stands, and the variables that went into it. */
interface Place {
  offset: number;
  value?: unknown;
  variables: Map<string, string>;
}

/** A config file as plain values, which remembers the line of each. No message quotes a line: it may hold a password. */
export class ConfigFile {
  readonly name: string;
  readonly text: string;
  readonly value: unknown;
  /** The overridden options under which the file names a schema. */
  readonly skippedSchemas = new Set<string>();
  readonly #overridden: Set<string>;
  readonly #lines = new LineCounter();
  readonly #places = new Map<string, Place>();
  /** What each alias stands for. The parser's own look-up walks the whole file each time. */
  readonly #targets = new Map<unknown, Node | undefined>();
  #values = 0;

  /** Options in `overridden` are skipped, so that their variables need not be set. */
  constructor(name: string, overridden: Set<string>, files = new InputFiles()) {
    this.name = name;
    this.#overridden = overridden;
    const text = readText(name, files);
    this.text = text;
    // The parser's own check for duplicates takes quadratic time.
    const document = parseDocument(text, { lineCounter: this.#lines, prettyErrors: false, uniqueKeys: false });
    const [fault] = [...document.errors, ...document.warnings];
    if (fault) {
      const line = text.split('\n')[this.#lineAt(fault.pos[0]) - 1] ?? '';
      const advice = ADVICE.find(([sign]) => sign.test(line))?.[1] ?? 'Check its indentation, quotes and colons.';
      throw this.#fault(
        fault.pos[0],
        `this is not valid YAML (${fault.code.toLowerCase().replaceAll('_', ' ')}). ${advice}`,
      );
    }
    const anchors = new Map<string, Node>();
    visit(document, {
      Node: (_, node) => {
        if (isAlias(node)) this.#targets.set(node, anchors.get(node.source));
        else if (node.anchor) anchors.set(node.anchor, node);
      },
    });
    const { contents } = document;
    if (contents && !isMap(contents) && !(isScalar(contents) && contents.value === null))
      throw this.#fault(contents.range?.[0] ?? 0, 'write each option as "name: value", with a space after the colon.');
    this.value = this.#read(contents, [], new Map());
  }

  /** The fault with its line, and without the text of any variable. */
  explain({ path, problem }: FieldError): MintError {
    const place = this.#places.get(path.join('\0'));
    const near = place ?? path.map((_, i) => this.#places.get(path.slice(0, i).join('\0'))).findLast(Boolean);
    const { message } = new FieldError(path, place ? concealed(problem, place) : problem);
    return near ? this.#fault(near.offset, message) : new MintError('INVALID_CONFIG', message);
  }

  #read(node: unknown, path: string[], variables: Map<string, string>): unknown {
    const offset = (node as Node | null)?.range?.[0] ?? 0;
    if (++this.#values > MAX_VALUES || path.length > MAX_DEPTH)
      throw this.#fault(offset, 'there are too many values, or they nest too deep. Check the aliases.');
    if (isScalar(node)) return this.#scalar(node, path, variables);
    if (isSeq(node)) return node.items.map((item, i) => this.#child(item, item, [...path, `${i}`], variables));
    if (isMap(node)) return this.#map(node, path, variables);
    if (!isAlias(node)) return null;
    const target = this.#targets.get(node);
    if (!target) throw this.#fault(offset, 'this alias has no anchor. Put quotes around a value that starts with *.');
    return this.#read(target, path, variables);
  }

  #child(label: unknown, node: unknown, path: string[], outer: Map<string, string>): unknown {
    const place: Place = { offset: (label as Node | null)?.range?.[0] ?? 0, variables: new Map() };
    this.#places.set(path.join('\0'), place);
    place.value = this.#read(node, path, place.variables);
    for (const [name, text] of place.variables) outer.set(name, text);
    return place.value;
  }

  #map(map: YAMLMap, path: string[], variables: Map<string, string>): object {
    const fault = (at: unknown, problem: string): MintError =>
      this.#fault((at as Node | null)?.range?.[0] ?? map.range?.[0] ?? 0, new FieldError(path, problem).message);
    const inKeys = path.length === 1 && path[0] === 'keys';
    if (path.length === 3 && path[0] === 'keys' && path[2] === 'pattern') throw fault(map, QUOTE);
    const merged: object[] = [];
    const entries = new Map<string, unknown>();
    for (const { key, value } of map.items) {
      if (!isScalar(key)) throw fault(key, `a name must be plain text. ${QUOTE}`);
      // As typed, so that a key named 007 is not 7.
      const name = key.source ?? '';
      if (name.includes(':') && !inKeys && path[0] !== 'strategies') throw fault(key, 'put a space after the colon.');
      if (entries.has(name)) throw fault(key, `${show(name)} is given twice. Remove one.`);
      if (name === '<<') {
        const maps = isSeq(value) ? value.items : [value];
        for (const source of maps.map((item) => this.#read(item, path, variables))) {
          if (typeof source !== 'object' || !source || Array.isArray(source)) throw fault(key, '<< takes only maps.');
          merged.unshift(source);
        }
      } else {
        const skipped = this.#overridden.has([...path, name].join('.'));
        if (skipped && this.#namesSchema(value)) this.skippedSchemas.add(name);
        entries.set(name, skipped ? undefined : this.#child(key, value, [...path, name], variables));
      }
    }
    return Object.fromEntries([...merged.flatMap((source) => Object.entries(source)), ...entries]);
  }

  /** Looks without reading, as the variables there need not be set. */
  #namesSchema(top: unknown): boolean {
    const nodes = new Set([top]);
    for (const node of nodes) {
      if (isAlias(node)) nodes.add(this.#targets.get(node));
      if (isSeq(node)) for (const item of node.items) nodes.add(item);
      if (isMap(node)) for (const { value } of node.items) nodes.add(value);
    }
    return [...nodes].some((node) => isMap(node) && node.has('schema'));
  }

  #scalar({ value, source = '', type, range }: Scalar, path: string[], variables: Map<string, string>): unknown {
    if (value === null || typeof value === 'boolean') return value;
    try {
      if (
        type === 'PLAIN' &&
        /(^|\s)(token|tokenFile|store|witness|url|password|schema):\S/.test(source) &&
        path[0] !== 'keys'
      )
        throw new FieldError([], 'put a space after the colon.');
      // A number stays as it was typed: the option's reader takes it exactly, or as text.
      return substitute(source, variables);
    } catch (error) {
      throw this.#fault(range?.[0] ?? 0, `${path.join('.')}: ${messageOf(error)}`);
    }
  }

  #lineAt(offset: number): number {
    return this.#lines.linePos(offset).line;
  }

  #fault(offset: number, message: string): MintError {
    return new MintError('INVALID_CONFIG', `${this.name}:${this.#lineAt(offset)}: ${message}`);
  }
}

function readText(name: string, files: InputFiles): string {
  try {
    return files.read(name);
  } catch (error) {
    const problem = `The config file ${show(name)} cannot be read: ${messageOf(error)}. Name a YAML or JSON file in UTF-8.`;
    throw new MintError('INVALID_CONFIG', problem);
  }
}

function concealed(problem: string, { value, variables }: Place): string {
  if (variables.size === 0) return problem;
  const subject = `the value from ${[...variables.keys()].map((name) => `\${${name}}`).join(', ')}`;
  if (problem.startsWith(show(value))) return subject + problem.slice(show(value).length);
  const echoes = [...variables.values()].some(
    (text) => text && problem.includes(show(text).slice(1, 21).replace(/"$/, '')),
  );
  return echoes ? `${subject} is not valid here.` : problem;
}
