import { useMemo } from 'preact/hooks';
import type { Key } from '../../core/types/console-replies.js';
import { type Call, consolePathOf } from './http.js';
import { type Polled, usePoll } from './requests.js';

/** The list costs the store a scan, and one key only a few reads. */
const LIST_EVERY_MS = 15_000;
const CHOSEN_EVERY_MS = 2000;

export interface KeyList extends Polled<Key[]> {
  byName: ReadonlyMap<string, Key>;
  /** Whether the chosen key's own figures are old. */
  chosenIsOld: boolean;
}

interface Wanted {
  chosen: string;
  /** Keys that were created here, and that the list may not have yet. */
  made: Key[];
  /** When these change, the list or the chosen key is read at once. */
  listBasis: string;
  chosenBasis: string;
}

/** Every key, with the chosen one kept fresher than the rest. */
export function useKeyList(call: Call, { chosen, made, listBasis, chosenBasis }: Wanted): KeyList {
  const list = usePoll(() => call<Key[]>('GET', 'console/keys'), LIST_EVERY_MS, listBasis);
  const listed = useMemo(
    () => new Map([...made, ...(list.value ?? [])].map((key) => [key.name, key])),
    [list.value, made],
  );

  const exists = listed.has(chosen);
  const one = usePoll(
    async () => (exists ? call<Key>('GET', consolePathOf({ name: chosen })) : undefined),
    CHOSEN_EVERY_MS,
    `${exists} ${chosen} ${chosenBasis}`,
  );

  const fresh = one.value?.name === chosen ? one.value : undefined;
  const { byName, all } = useMemo(() => {
    const byName = fresh ? new Map(listed).set(chosen, fresh) : listed;
    return { byName, all: [...byName.values()].sort((a, b) => (a.name < b.name ? -1 : 1)) };
  }, [listed, fresh]);
  return { ...list, value: list.value && all, byName, chosenIsOld: exists && !!one.old };
}
