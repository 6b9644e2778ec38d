// A change to a key in words, for the command line and the console.

import type { Author, FieldValues, PastChange } from '../types/history.js';

/** Such as `step 10 -> 50, description "" -> "Web shop"`. */
export function describeFields({ from, to }: Pick<PastChange, 'from' | 'to'>): string {
  const describe = (field: string): string => {
    if (!(field in to)) return `${field} was ${describeValue(from[field])}`;
    if (!(field in from)) return `${field} ${describeValue(to[field])}`;
    return `${field} ${describeValue(from[field])} -> ${describeValue(to[field])}`;
  };
  const fields = Object.keys({ ...to, ...from });
  return fields.map(describe).join(', ');
}

function describeValue(value: FieldValues[string] | undefined): string {
  if (value === null) return 'none';
  const isOneWord = typeof value === 'string' && /^[\w-]+$/.test(value);
  return isOneWord ? value : JSON.stringify(value);
}

export function describeAuthor({ token, user, host }: Author): string {
  if (user !== undefined) return `${user}@${host}`;
  return token === undefined ? `a local request on ${host}` : `token ${token} on ${host}`;
}

export function describeUnlisted(count: number): string {
  const changes = count === 1 ? '1 other change is' : `${count} other changes are`;
  return `${changes} not listed: too old, made by a repair or an earlier version of idmint, or not recorded.`;
}
