import type { Layout } from '../layout.js';

/** Who made a change. A request has its token's name, if it showed one, and a program or a command has its user. */
export interface Author {
  token?: string;
  user?: string;
  /** The machine that wrote the change, which for a request is the server. */
  host: string;
}

export type FieldValues = Record<string, string | number | boolean | Layout | null>;

/** One change to a key. It holds no text of a scope or a parameter, since it outlives a counter that is forgotten. */
export interface PastChange {
  /** An ISO time, by the store's clock. */
  at: string;
  action: 'create' | 'update' | 'advance' | 'forget' | 'retire' | 'revive';
  /** The fields that changed, as they were. For an advance, the counter's `maxId`. */
  from: FieldValues;
  /** The same as they became. An advance has `past`, and forgetting has `chosenBy`, `before` and `removedRows`. */
  to: FieldValues;
  by: Author;
}

/** A change as it is stored. */
export interface HistoryEntry extends PastChange {
  /** The `id` of the key's record, as a loss can leave two keys under one name. */
  keyId: string;
  /** The revision that the change made. It orders the entries, and keeps two alike in one millisecond apart. */
  revision: number;
}

export interface KeyHistory {
  /** The latest changes, the oldest first. */
  history: PastChange[];
  /** How many other changes the key has had. */
  unlistedChanges: number;
}
