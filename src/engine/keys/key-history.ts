// What goes into a key's history, and what callers see of it.

import { messageOf } from '../../core/errors.js';
import type { Choice } from '../../core/keys/counter-names.js';
import type { Definition } from '../../core/keys/definition.js';
import type { Named } from '../../core/keys/key-fields.js';
import type { Author, FieldValues, KeyHistory, PastChange } from '../../core/types/history.js';
import type { Cluster } from '../../ledger/cluster/cluster.js';
import type { KeyRecord } from '../../ledger/format/key-record.js';
import { addToHistory, readHistory } from '../../ledger/keys/history.js';
import type { Change } from '../../ledger/keys/registry.js';
import type { KeyAccess } from './key-access.js';

/** What a change did, apart from when and by whom. */
export type Effect = Pick<PastChange, 'action' | 'from' | 'to'>;

export function isNewRevision({ record, previous }: Change): boolean {
  return record.revision !== previous?.revision;
}

/** It lists the kind, and the fields that the caller named. */
export function effectOfCreating(definition: Definition, named: Named): Effect {
  const listed = Object.entries(definition).filter(([field]) => field === 'kind' || field in named);
  return { action: 'create', from: {}, to: Object.fromEntries(listed) };
}

export function fieldsThatDiffer(before: Definition, after: Definition): Pick<Effect, 'from' | 'to'> {
  const [old, next]: [FieldValues, FieldValues] = [{ ...before }, { ...after }];
  const differs = ([field]: [string, unknown]): boolean => JSON.stringify(old[field]) !== JSON.stringify(next[field]);
  return {
    from: Object.fromEntries(Object.entries(old).filter(differs)),
    to: Object.fromEntries(Object.entries(next).filter(differs)),
  };
}

/** For an update, a retirement or a revival. Undefined if nothing changed. */
export function effectOfEditing({ record, previous }: Change): Effect | undefined {
  if (!previous || !isNewRevision({ record, previous })) return undefined;

  const fields = fieldsThatDiffer(previous.definition, record.definition);
  if (record.retired === previous.retired) return { action: 'update', ...fields };
  return { action: record.retired ? 'retire' : 'revive', ...fields };
}

/** It names what chose the counters, as in `scope and params.tenant`, and none of their values. */
export function effectOfForgetting({ fields, before }: Choice, removedRows: number | undefined): Effect {
  const chosenBy = fields.map((field) => field.slice(0, field.indexOf('='))).join(' and ');
  const to = {
    ...(chosenBy && { chosenBy }),
    ...(before && { before }),
    ...(removedRows !== undefined && { removedRows }),
  };
  return { action: 'forget', from: {}, to };
}

/** The key's latest decisions to forget, each once. */
export function decisionsOf({ forgotten }: KeyRecord): Set<string> {
  return new Set(forgotten?.latest.map((decision) => JSON.stringify(decision)));
}

/** Adds an entry for the change that made `record`. It never rejects, as the change stands whatever happens here. */
export async function noteChange(
  access: KeyAccess,
  record: Pick<KeyRecord, 'name' | 'id' | 'revision'>,
  effect: Effect,
  by: Author,
): Promise<void> {
  const { ledger } = access;
  const { name, id: keyId, revision } = record;
  const entry = { at: new Date(ledger.nowMs()).toISOString(), ...effect, by, keyId, revision };
  try {
    await access.notes.add(name, entry, (entries) => access.call(() => addToHistory(ledger.cluster, name, entries)));
  } catch (error) {
    const fields = { key: name, action: effect.action, reason: messageOf(error) };
    ledger.cluster.logger.warn(fields, 'key was changed, but its history may not list that');
  }
}

export async function historyOf(cluster: Cluster, record: KeyRecord): Promise<KeyHistory> {
  const entries = (await readHistory(cluster, record.name)).filter(({ keyId }) => keyId === record.id);
  entries.sort((a, b) => a.revision - b.revision);
  const history = entries.map(({ at, action, from, to, by }) => ({ at, action, from, to, by }));

  // Every change makes one revision, whoever made it. So does forgetting the same counters again, which is no change.
  const repeats = (record.forgotten?.latest.length ?? 0) - decisionsOf(record).size;
  return { history, unlistedChanges: Math.max(0, record.revision - repeats - history.length) };
}
