import type { VNode } from 'preact';
import type { KeyField } from '../../core/keys/key-fields.js';
import type { Key } from '../../core/types/console-replies.js';
import { Facts } from '../controls/controls.js';
import { count } from '../format.js';

/** The key's row in the list of keys has these. */
type ShownInList = 'kind' | 'description';

/** A key's settings, and how far it has got. */
export function Definition({ known }: { known: Key }): VNode {
  const { layout, layoutFields: fields, capacity, manyCounters, last, max, yearStart } = known;
  const factsByField: Record<Exclude<KeyField, ShownInList>, object> = {
    pattern: { Pattern: known.pattern },
    timeZone: { 'Time zone': known.timeZone },
    reset: { Resets: known.reset },
    yearStart: {
      'Fiscal year starts': yearStart && `${typeof yearStart === 'number' ? 'in month' : 'on'} ${yearStart}`,
    },
    yearOffset: { 'Year offset': known.yearOffset },
    dayStart: { 'Day starts at': known.dayStart },
    alphabet: { Alphabet: known.alphabet },
    maxLength: { 'Longest ID': known.maxLength },
    strategy: { Strategy: known.strategy },
    layout: {
      Layout: typeof layout === 'object' ? 'your own' : layout,
      Epoch: fields && new Date(fields.epoch).toISOString().replace('T00:00:00.000Z', ''),
      Tick: fields && `${fields.unitMs} ms`,
      Bits: fields && bitsOf(fields),
    },
    above: {
      Above: known.above,
      'Lasts until': capacity?.endsAt.split('T')[0],
      Capacity: capacity && `${count(capacity.idsPerSecond)} IDs/s × ${count(capacity.nodes)} nodes`,
    },
    strict: { Strict: known.strict ? 'yes' : undefined },
    scoped: { Scoped: known.scoped ? 'yes' : undefined },
    start: { Start: known.start },
    max: {
      Max: last === max ? max : `${last}, by the pattern`,
      // Values are handed back, and counters end or are forgotten, so none need stand that high now.
      [manyCounters ? 'Highest ever reserved' : 'Reserved up to']: known.maxId,
    },
    step: { Step: known.step },
    maxStep: { 'Max step': known.maxStep },
    runwaySeconds: { 'Runway target': known.strict ? undefined : `${count(known.runwaySeconds)} s` },
  };
  return <Facts facts={Object.assign({}, ...Object.values(factsByField))} />;
}

function bitsOf({ timeBits, nodeBits, sequenceBits, nodeLast }: NonNullable<Key['layoutFields']>): string {
  const [node, sequence] = [`${nodeBits} node`, `${sequenceBits} sequence`];
  return [`${timeBits} time`, ...(nodeLast ? [sequence, node] : [node, sequence])].join(', ');
}
