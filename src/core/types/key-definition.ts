import type { KeyKind } from '../keys/kinds.js';
import type { Layout, LayoutName } from '../layout.js';
import type { Reset } from '../template/periods.js';

/** A number, a bigint or decimal text. Past 2^53 - 1 a number is refused. */
export type CounterValue = number | bigint | string;

/** The fields of a key that may change. */
export interface KeyChanges {
  description?: string;
  /** How long a busy process can mint with the store down. Defaults to 300. */
  runwaySeconds?: number;
  /** The last counter value, which may only rise. Defaults to 2^63 - 1. */
  max?: CounterValue;
  /** The smallest reservation. Defaults to 1000, and to 1 for a template or a scoped key. */
  step?: number;
  /** The largest reservation. Defaults to null, which is unbounded. */
  maxStep?: number | null;
}

export interface KeyDefinition extends KeyChanges {
  /** Defaults to 'sequence'. */
  kind?: KeyKind;
  /** The first counter value. Defaults to 1. */
  start?: CounterValue;
  /** Holds nothing, so that values rise across all processes. Each call waits for the store. */
  strict?: boolean;
  /** For a sequence or a template: each `scope` counts by itself, so an ID is unique only within its scope. */
  scoped?: boolean;
  /** For a snowflake. A custom layout takes what it leaves out from 'default'; `epoch` may be an ISO time. */
  layout?: LayoutName | (Partial<Omit<Layout, 'epoch'>> & { epoch?: number | string | Date });
  /** For a snowflake: the highest ID of the system that it replaces. A layout that would not pass it is refused. */
  above?: CounterValue;
  /** The ID's text: like `{tenant}-{date:yyyy}-{seq:6}` for a template, or `iss_{id:base32}` for a snowflake. */
  pattern?: string;
  /** For a template. Defaults to 'UTC'. */
  timeZone?: string;
  /** For a template: when its counter starts again. Defaults to the finest period that the pattern prints. */
  reset?: Reset;
  /** For a template: the month, 1 to 12, or the day, like '04-06', on which its fiscal year and quarters begin. */
  yearStart?: number | string;
  /** For a template: what is added to each year that it prints, such as 543 for the Thai calendar. */
  yearOffset?: number;
  /** For a template: the time, like '04:00', at which its day begins on the wall clock of its zone. */
  dayStart?: string;
  /** For a template: the digits of `{seq:6:custom}` from zero up, as 2 to 62 ASCII letters and digits. */
  alphabet?: string;
  /** For a template: a call whose ID could have more characters is refused. */
  maxLength?: number;
  /** For a custom key: a name from `strategies`. */
  strategy?: string;
}
