import { MintError } from '../../core/errors.js';
import type { Named } from '../../core/keys/key-fields.js';
import { foldName } from '../../core/keys/names.js';
import type { FieldValues } from '../../core/types/history.js';
import type { KeyRecord } from '../../ledger/format/key-record.js';
import { requireReadable } from '../../ledger/format/versions.js';
import type { Ledger } from '../../ledger/ledger.js';
import { applied, asConfigError, defineNewKey } from './key-decisions.js';
import { effectOfCreating, fieldsThatDiffer } from './key-history.js';
import { ScopedNames } from './scoped-names.js';

export interface PlannedKey {
  key: string;
  /** Only 'create' and 'update' change anything. 'keep' is for a key that is as it is declared. */
  action: 'create' | 'update' | 'keep' | 'retired' | 'undeclared' | 'refuse';
  from: FieldValues;
  to: FieldValues;
  /** Why it is refused. */
  error?: unknown;
}

const NO_FIELDS = { from: {}, to: {} };

/** Compares declared keys with those that the process knows, by the checks that a change would make. It does no I/O. */
export function planKeys(ledger: Ledger, declared: Map<string, Named>): PlannedKey[] {
  const stored = new Map(ledger.registry.all().map((record) => [foldName(record.name), record]));
  const scopedNames = new ScopedNames(ledger);
  let keyCount = stored.size;

  function planNew(key: string, named: Named): PlannedKey {
    const definition = defineNewKey(named, keyCount, ledger.nowMs());
    scopedNames.claimAmongKnown(key, definition);
    keyCount++;
    return { key, ...effectOfCreating(definition, named), action: 'create' };
  }

  function planDeclared([key, named]: [string, Named]): PlannedKey {
    const record = stored.get(foldName(key));
    try {
      return record ? planStored(key, record, named) : planNew(key, named);
    } catch (error) {
      if (!(error instanceof MintError)) throw error;
      return { key, action: 'refuse', ...NO_FIELDS, error: asConfigError(key, error) };
    }
  }

  const declaredNames = new Set(Array.from(declared.keys(), foldName));
  const undeclared = [...stored.values()]
    .filter(({ name }) => !declaredNames.has(foldName(name)))
    .map(({ name }): PlannedKey => ({ key: name, action: 'undeclared', ...NO_FIELDS }));
  return [...Array.from(declared, planDeclared), ...undeclared].sort((a, b) => (a.key < b.key ? -1 : 1));
}

function planStored(key: string, record: KeyRecord, named: Named): PlannedKey {
  const next = applied(key, requireReadable(record), named);
  if (next === record) return { key, action: record.retired ? 'retired' : 'keep', ...NO_FIELDS };
  return { key, action: 'update', ...fieldsThatDiffer(record.definition, next.definition) };
}
