import { messageOf } from '../../core/errors.js';
import { larger, MAX_VALUE } from '../../core/fields.js';
import { define } from '../../core/keys/definition.js';
import type { Named } from '../../core/keys/key-fields.js';
import { has } from '../../core/keys/kinds.js';
import { foldName } from '../../core/keys/names.js';
import type { KeyInfo } from '../../core/types/api.js';
import type { OldCounter } from './counters.js';

/** What the import does with one name. */
export interface Entry {
  key: string;
  /** 'keep' is for a key that starts high enough already. */
  action: 'create' | 'advance' | 'keep' | 'refuse';
  /** The key gives no ID below this afterwards. It is null for a scoped key, whose scopes each have their own. */
  start: string | null;
  step: number | null;
  /** Why it is refused, or what callers will notice. */
  note: string | null;
}

/** `past` is the highest value that it was ever advanced past. */
export type ExistingKey = KeyInfo & { past: string | null };

export interface Planned {
  entry: Entry;
  /** For a key to create. */
  definition?: Named;
  /** For a scoped key: the first ID that each scope may give. */
  scopes?: Map<string, bigint>;
}

/** `declared` holds the keys of the configuration: one that is created must agree with it, or no server would start. */
export function plan(
  counters: OldCounter[],
  keys: ExistingKey[],
  declared: Map<string, Named>,
  margin: bigint,
): Planned[] {
  const existing = new Map(keys.map((key) => [foldName(key.name), key]));
  const spellings = new Map(Array.from(declared.keys(), (name) => [foldName(name), name]));

  function planOne({ name, firstUnused, scopes, step, description, problem, note }: OldCounter): Planned {
    const start = larger(firstUnused ?? 1n, 1n) + margin;
    const entry = {
      key: name,
      start: firstUnused === undefined || scopes ? null : `${start}`,
      step: null,
      note: note ?? null,
    };
    const refuse = (why: string): Planned => ({ entry: { ...entry, action: 'refuse', note: why } });
    if (problem) return refuse(problem);
    if (scopes && margin > 0n) {
      return refuse('No margin covers a scope that both systems start. Stop the old system, and leave out --margin.');
    }
    if (start > MAX_VALUE) return refuse(`No ID is left: keys end at ${MAX_VALUE}.`);

    const key = existing.get(foldName(name));
    const spelling = key?.name ?? spellings.get(foldName(name)) ?? name;
    if (spelling !== name)
      return refuse(`It differs only by case from key "${spelling}". Import it as that with --rename.`);
    const named = declared.get(name) ?? {};
    const { kind = 'sequence', scoped }: Named = key ?? named;
    if (!has({ kind }, 'ranges') || (scoped && !scopes)) {
      return refuse(`It is a ${scoped && !scopes ? 'scoped' : kind} key here. Give it another name with --rename.`);
    }
    if (scopes && !scoped && (key || declared.has(name))) {
      return refuse('It has a counter for each reference, and the key here is not scoped. Rename it with --rename.');
    }
    if (key?.retired)
      return refuse(
        'It is retired here. Revive it (see idmint keys create --help), and import again before any caller mints.',
      );

    if (key && has(key, 'ranges')) {
      if (start > BigInt(key.max))
        return refuse(`Its max here is ${key.max}. Raise it: see idmint keys update --help.`);
      if (scopes) {
        const used =
          key.maxId && 'The key had counters already. If it has minted beside the old system, look for repeats.';
        const notes = [entry.note, used].filter(Boolean).join(' ') || null;
        return { entry: { ...entry, step: key.step, action: 'advance', note: notes }, scopes };
      }
      const lowest = larger(BigInt(key.start), BigInt(key.past ?? -1) + 1n);
      if (start - margin > lowest && BigInt(key.maxId ?? -1) >= lowest) {
        entry.note = `Both systems have reserved IDs from ${lowest} on. Look for repeats among them.`;
      }
      // However high `maxId` is, a running process or another lane may still have lower values to give.
      return { entry: { ...entry, step: key.step, action: BigInt(key.start) < start ? 'advance' : 'keep' } };
    }
    if (!scopes && named.start !== undefined && BigInt(named.start) < start) {
      return refuse(`The configuration gives it the start ${named.start}. Remove that line.`);
    }
    const kept = step && Math.min(step, named.maxStep ?? step);
    const definition = { ...(scopes ? { scoped: true } : { start: `${start}` }), step: kept, description, ...named };
    try {
      const defined: Named = define(definition);
      const created = { start: scopes ? null : (definition.start ?? null), step: defined.step ?? null };
      return { entry: { ...entry, action: 'create', ...created }, definition, scopes };
    } catch (error) {
      return refuse(messageOf(error));
    }
  }

  return counters.toSorted((a, b) => (a.name < b.name ? -1 : 1)).map(planOne);
}
