import type { KeyField } from '../../core/keys/key-fields.js';

const KEY_LABELS: Record<KeyField, string> = {
  above: 'Above',
  alphabet: 'Alphabet',
  dayStart: 'Day starts at',
  description: 'Description',
  kind: 'Kind',
  layout: 'Layout',
  max: 'Max',
  maxLength: 'Longest ID',
  maxStep: 'Max step',
  pattern: 'Pattern',
  reset: 'Counter resets',
  runwaySeconds: 'Runway in seconds',
  scoped: 'Scoped',
  start: 'Start',
  step: 'Step',
  strategy: 'Strategy',
  strict: 'Strict',
  timeZone: 'Time zone',
  yearOffset: 'Year offset',
  yearStart: 'Fiscal year starts',
};

/** What the forms call the service's fields. */
const LABELS = new Map(
  Object.entries({
    ...KEY_LABELS,
    before: 'Periods that ended before',
    count: 'Count',
    epoch: 'Epoch',
    id: 'ID',
    key: 'Key',
    name: 'Name',
    nodeBits: 'Node bits',
    params: 'Parameters',
    'params.date': 'Date',
    past: 'Advance past',
    scope: 'Scope',
    sequenceBits: 'Sequence bits',
    timeBits: 'Time bits',
    token: 'Token',
    unitMs: 'Tick in ms',
  }),
);

/** The service's advice for the command line, and what does the same on this page. */
const REMEDIES: [advice: RegExp, here: string][] = [
  [/create it with: .*$/, 'create it with New key.'],
  [/revive it with: .*$/, 'revive it with Revive.'],
  [/Raise its max with: .*$/, 'Raise its max with Edit.'],
  [/(above its|past the) maxId\b/, '$1 highest reserved value'],
];

/** A template's parameter goes by its own name. */
export function labelOf(field: string): string {
  return LABELS.get(field.replace(/^layout\./, '')) ?? field.replace(/^params\./, '');
}

/**
 * A message of the service, with the forms' labels for its field names, and the page's buttons for its commands.
 * What it quotes is left alone.
 */
export function inFormWords(message: string): string {
  const [, field, problem = message] = /^([\w.]+): (.*)$/s.exec(message) ?? [];
  const quotedOrCamelCase = /"(?:[^"\\]|\\.)*"|\{[^}]*\}|\b[a-z]+[A-Z]\w*/g;
  const advised = REMEDIES.reduce((text, [advice, here]) => text.replace(advice, here), problem);
  const worded = advised.replace(quotedOrCamelCase, (text) => (LABELS.has(text) ? `“${labelOf(text)}”` : text));
  return field ? `${labelOf(field)}: ${worded}` : worded;
}
