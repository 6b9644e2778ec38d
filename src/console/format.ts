export const NONE = '–';

const compact = new Intl.NumberFormat('en', { notation: 'compact', maximumSignificantDigits: 3 });

export const count = (value: number | bigint): string => value.toLocaleString('en');

export const rate = (value: number | null | undefined): string => (value == null ? NONE : compact.format(value));

export const plural = (value: number, noun: string): string => `${count(value)} ${noun}${value === 1 ? '' : 's'}`;

/** Text in quotes. A character that cannot be seen, or that looks like a space and is none, is given by its number. */
export function quoted(text: string): string {
  const byNumber = (character: string): string => `\\u{${character.codePointAt(0)?.toString(16)}}`;
  return JSON.stringify(text).replace(/(?! )[\p{C}\p{Z}]/gu, byNumber);
}

export function duration(seconds: number | null | undefined): string {
  if (seconds == null) return NONE;
  if (seconds >= 86_400 * 365) return '> 1 year';
  if (seconds >= 86_400 * 2) return `${Math.floor(seconds / 86_400)} days`;
  if (seconds >= 7200) return `${Math.floor(seconds / 3600)} h`;
  return seconds >= 120 ? `${Math.floor(seconds / 60)} min` : `${Math.floor(seconds)} s`;
}

/** One decimal place, and never 0% for a key that has something left. */
export const percent = (share: number): string =>
  share > 0 && share < 0.001 ? '< 0.1%' : `${+(share * 100).toFixed(1)}%`;

export const offset = (ms: number): string => `${ms >= 0.5 ? '+' : ''}${count(Math.round(ms) || 0)} ms`;

export const ago = (ms: number): string => `${duration(Math.max(0, ms) / 1000)} ago`;

export const timeOfDay = (ms: number): string => new Date(ms).toLocaleTimeString('en-GB');

export const dayAndTime = (iso: string): string =>
  new Date(iso).toLocaleString('en-GB', { dateStyle: 'medium', timeStyle: 'long' });
