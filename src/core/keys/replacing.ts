/**
 * Goes with every message that sends its reader from a key to a new one. The new key knows nothing of the IDs
 * that the old one gave, so "use another name" by itself is advice to repeat them.
 */
export function adviceOnReplacing(key: { kind: keyof typeof WAYS_APART; scoped?: boolean; pattern?: string }): string {
  const kind = key.pattern ? 'template' : key.kind;
  const way = kind === 'sequence' && key.scoped ? SCOPES_APART : WAYS_APART[kind];
  return `A new key can give this one's IDs again. To replace this one, ${way}.`;
}

/** Running processes go on reserving for up to 5 s after a key is retired. */
const RETIRE = 'retire it, wait 5 s, and';

/** The maxId of the whole key follows its scopes with a delay, and a crash can leave it behind. */
const SCOPES_APART = `${RETIRE} advance each scope of the new one past the maxId of that scope's old counter`;

const WAYS_APART = {
  sequence: `${RETIRE} start the new one above its maxId`,
  custom: `${RETIRE} start the new one above its maxId, with the same strategy`,
  snowflake: `${RETIRE} create the new one with its highest ID as "above"`,
  // A higher start would not do for a scrambled pattern, or for another alphabet.
  template: 'give the new one a pattern that cannot print its IDs, such as one with another prefix',
};
