import { parseIso } from './calendar.js';
import { invalid } from './errors.js';
import {
  FieldError,
  MAX_VALUE,
  readBigInt,
  readBoolean,
  readChoice,
  readInteger,
  readMap,
  under,
  wrong,
} from './fields.js';

/** How a snowflake's bits are laid out: time, then node, then sequence. */
export interface Layout {
  /** When time starts, in Unix ms. */
  epoch: number;
  /** The length of a tick, 1 to 1000. */
  unitMs: number;
  timeBits: number;
  nodeBits: number;
  sequenceBits: number;
  /** Puts the node in the lowest bits, below the sequence. */
  nodeLast: boolean;
}

export type LayoutName = 'default' | 'js-safe' | 'twitter' | 'leaf' | 'discord' | 'sonyflake';

const DEFAULT = { epoch: Date.UTC(2026, 0), unitMs: 1, timeBits: 41, nodeBits: 10, sequenceBits: 12, nodeLast: false };

const PRESETS: Record<LayoutName, Layout> = {
  default: DEFAULT,
  'js-safe': { ...DEFAULT, unitMs: 10, timeBits: 38, nodeBits: 7, sequenceBits: 8 },
  twitter: { ...DEFAULT, epoch: 1288834974657 },
  leaf: { ...DEFAULT, epoch: 1288834974657 },
  discord: { ...DEFAULT, epoch: 1420070400000, timeBits: 42 },
  sonyflake: { epoch: 1409529600000, unitMs: 10, timeBits: 39, nodeBits: 16, sequenceBits: 8, nodeLast: true },
};

export const LAYOUT_NAMES = Object.keys(PRESETS) as LayoutName[];
export const MAX_NODE_BITS = 30;
const LAST_DATE_MS = 8.64e15;

const iso = (ms: number): string => new Date(ms).toISOString();

export function resolveLayout(layout: LayoutName | Layout): Layout {
  return typeof layout === 'string' ? PRESETS[layout] : layout;
}

/** A preset's name, or a custom layout whose missing fields are those of the default one. */
export function readLayout(value: unknown): LayoutName | Layout {
  if (typeof value === 'string') return readChoice('layout', value, LAYOUT_NAMES);
  return under(['layout'], () => {
    const given = { ...DEFAULT, ...Object.fromEntries(readMap(value, Object.keys(DEFAULT))) };
    const layout = {
      epoch: readTime('epoch', given.epoch),
      unitMs: readInteger('unitMs', given.unitMs, 1, 1000),
      timeBits: readInteger('timeBits', given.timeBits, 1, 63),
      nodeBits: readInteger('nodeBits', given.nodeBits, 0, MAX_NODE_BITS),
      sequenceBits: readInteger('sequenceBits', given.sequenceBits, 0, 30),
      nodeLast: readBoolean('nodeLast', given.nodeLast),
    };
    if (bitsOf(layout) <= 63) return layout;
    throw new FieldError(
      [],
      `timeBits ${layout.timeBits} + nodeBits ${layout.nodeBits} + sequenceBits ${layout.sequenceBits} make ` +
        `${bitsOf(layout)} bits. Use at most 63, so that IDs fit a signed 64-bit column.`,
    );
  });
}

/** A Date, Unix ms or an ISO time, as Unix ms. */
export function readTime(field: string, value: unknown): number {
  if (typeof value !== 'object' && /^\d+$/.test(String(value))) return readInteger(field, value, 0, LAST_DATE_MS);
  const ms = value instanceof Date ? value.getTime() : typeof value === 'string' ? parseIso(value)?.ms : undefined;
  if (ms === undefined || !(ms >= 0)) throw wrong(field, value, 'Unix ms or an ISO time from 1970, like 2026-01-01');
  return ms;
}

function bitsOf({ timeBits, nodeBits, sequenceBits }: Layout): number {
  return timeBits + nodeBits + sequenceBits;
}

export function highestId(layout: Layout): bigint {
  return 2n ** BigInt(bitsOf(layout)) - 1n;
}

/** When the time bits run out. */
export function endMs({ epoch, unitMs, timeBits }: Layout): number {
  return Math.min(epoch + unitMs * 2 ** timeBits, LAST_DATE_MS);
}

export function idsPerSecond({ sequenceBits, unitMs }: Layout): number {
  return Math.floor((2 ** sequenceBits * 1000) / unitMs);
}

/** Refuses a layout that cannot mint at `nowMs`. */
export function checkLayoutIsCurrent(layout: Layout, nowMs: number): void {
  if (layout.epoch > nowMs) {
    throw new FieldError(['layout', 'epoch'], `${iso(layout.epoch)} is in the future. Use a time that has passed.`);
  }
  if (endMs(layout) <= nowMs) {
    throw new FieldError(['layout'], `its time ran out at ${iso(endMs(layout))}. Use a later epoch or more timeBits.`);
  }
}

/** Refuses a layout that could mint `above` or less from `nowMs` on, and names one that could not. */
export function checkLayoutIsAbove(layout: Layout, above: string, nowMs: number): void {
  const lowest = (candidate: Layout): bigint => encodeSnowflake(candidate, tickAt(candidate, nowMs), 0, 0);
  const fits = (candidate: Layout): boolean => lowest(candidate) > BigInt(above) && endMs(candidate) > nowMs;
  if (fits(layout)) return;

  const preset = Object.entries(PRESETS).find(([, candidate]) => fits(candidate))?.[0];
  // With the default's bits, the latest new year that is early enough.
  const ticks = Number(BigInt(above) >> BigInt(DEFAULT.nodeBits + DEFAULT.sequenceBits)) + 1;
  const year = Math.max(new Date(nowMs - ticks).getUTCFullYear(), 1970);
  const custom = { ...DEFAULT, epoch: Date.UTC(year, 0) };

  let advice = 'Use a sequence key whose start is above it.';
  if (preset) advice = `Use the layout ${preset}.`;
  else if (fits(custom)) advice = `Use the layout { epoch: '${year}-01-01' }, which lasts until ${iso(endMs(custom))}.`;
  else if (BigInt(above) === MAX_VALUE)
    advice = 'No integer of 63 bits is above it. Use a template key, whose IDs are text.';
  throw new FieldError(['above'], `this layout would now mint from ${lowest(layout)}, not above ${above}. ${advice}`);
}

export function tickAt({ epoch, unitMs }: Layout, ms: number): number {
  return Math.floor((ms - epoch) / unitMs);
}

/** The lowest and highest ID of the ticks from one time to another, both included, as far as the layout has them. */
export function snowflakeBounds(layout: Layout, fromMs: number, toMs: number): { first: string; last: string } {
  const { epoch, nodeBits, sequenceBits } = layout;
  if (toMs < fromMs) throw new FieldError(['to'], `${iso(toMs)} is before from, ${iso(fromMs)}. Swap them.`);
  if (toMs < epoch || fromMs >= endMs(layout)) {
    throw invalid(`The key has no IDs in that range. Its time runs from ${iso(epoch)} to ${iso(endMs(layout))}.`);
  }

  const firstTick = tickAt(layout, Math.max(fromMs, epoch));
  const lastTick = tickAt(layout, Math.min(toMs, endMs(layout) - 1));
  return {
    first: String(encodeSnowflake(layout, firstTick, 0, 0)),
    last: String(encodeSnowflake(layout, lastTick, 2 ** nodeBits - 1, 2 ** sequenceBits - 1)),
  };
}

export function encodeSnowflake(layout: Layout, tick: number, node: number, sequence: number): bigint {
  const { nodeBits, sequenceBits, nodeLast } = layout;
  const low = nodeLast
    ? (BigInt(sequence) << BigInt(nodeBits)) | BigInt(node)
    : (BigInt(node) << BigInt(sequenceBits)) | BigInt(sequence);
  return (BigInt(tick) << BigInt(nodeBits + sequenceBits)) | low;
}

export function decodeSnowflake(layout: Layout, id: unknown): { time: Date; node: number; sequence: number } {
  const { epoch, unitMs, nodeBits, sequenceBits, nodeLast } = layout;
  const bits = readBigInt('id', id, 0n, highestId(layout));
  const field = (shift: number, width: number): number => Number(BigInt.asUintN(width, bits >> BigInt(shift)));
  const timeMs = epoch + Number(bits >> BigInt(nodeBits + sequenceBits)) * unitMs;
  if (timeMs > LAST_DATE_MS) throw invalid(`id: the time in ${bits} is past any date, so this key did not mint it.`);
  return {
    time: new Date(timeMs),
    node: field(nodeLast ? 0 : sequenceBits, nodeBits),
    sequence: field(nodeLast ? nodeBits : 0, sequenceBits),
  };
}
