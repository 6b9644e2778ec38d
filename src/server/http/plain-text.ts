export const TEXT_TYPE = 'text/plain; charset=utf-8';

/** Some HTTP clients list both types by default, and their users expect JSON. */
export function wantsText(accept: string | undefined): boolean {
  if (accept === undefined || !/text\/plain/i.test(accept)) return false;
  const weight = (type: string): number => {
    const entry = accept.split(',').find((part) => part.toLowerCase().includes(type));
    return entry === undefined ? 0 : Number(/;\s*q=([\d.]+)/i.exec(entry)?.[1] ?? 1);
  };
  return weight('text/plain') > weight('application/json');
}

/** A caller with no JSON parser asks for this. Others who want IDs as text still get their errors as JSON. */
export function wantsTextErrors(accept: string | undefined): boolean {
  return /text\/plain;\s*errors=text/i.test(accept ?? '');
}

/** Each row's words on a line. A line break in a message, or in a name that a caller sent, starts no new line. */
export function asLines(rows: (string | number)[][]): string {
  return rows.map((words) => `${words.join(' ').replace(/[\p{Cc}\p{Zl}\p{Zp}]/gu, ' ')}\n`).join('');
}
