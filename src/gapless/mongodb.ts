// A transaction reads a snapshot, and fails at once if it writes a document that another has written since. A read
// keeps nobody out, and nor does an update that changes nothing. So every pair that must not both commit writes one
// document in common:
//
// 1. Two calls on a counter, or a call and a forget that removes it, both write the counter.
// 2. Two calls that start a series both insert its name row.
// 3. A call that starts a counter writes one of the series' guards, and a forget writes them all. So either the forget
//    sees the counter, or the call sees the decision. With only one guard, any two new counters would conflict.
//
// A counter that exists is thus not forgotten. It also holds the series' signature, so one command can move it.
import { randomInt } from 'node:crypto';
import { invalid } from '../core/errors.js';
import { FieldError, larger } from '../core/fields.js';
import type { Choice } from '../core/keys/counter-names.js';
import { type Change, COUNTER_PREFIX, type Dialect, NAME_ROW, type NamedSeries } from './counters.js';
import { decisionOf, decisionRowsFor, isChosen, refuseCovered } from './decisions.js';
import { inTransaction, type Place, placeOf, ROWS, type Row, STARTED } from './mongodb-session.js';
import { checkSignature, refuseFaults, signatureOf } from './registration.js';

/** Every version must agree on this count, or a forget could miss a guard. */
const GUARDS = 64;
const COUNTERS_PER_PAGE = 1000;
/** The character that sorts next after `COUNTER_PREFIX`. */
const AFTER_COUNTERS = '0';

export const mongodb: Dialect = (series, schema) => {
  if (schema !== undefined) {
    throw new FieldError(['schema'], 'on MongoDB, the db that each call is given holds the series. Leave it out.');
  }
  return {
    move: (transaction, change) => inTransaction(transaction, (place) => moveCounter(place, series, change)),
    forget: (transaction, choice) => inTransaction(transaction, (place) => forgetCounters(place, series, choice)),
    read: async (connection, counter) => (await lookUp(placeOf(connection), series, counter)).last,
  };
};

/** A name has no space, so the rows of a series sort together. */
const idOf = ({ key }: NamedSeries, row: string): string => `${key} ${row}`;
const lastOf = (row: Row): bigint => BigInt(String(row.last_number));

const upsert = (_id: string, update: object): object => ({ updateOne: { filter: { _id }, update, upsert: true } });
const guardWrite = (series: NamedSeries, guard: number): object =>
  upsert(idOf(series, `#guard-${guard}`), { $inc: { writes: 1n } });

async function moveCounter(place: Place, series: NamedSeries, change: Change): Promise<bigint | undefined> {
  const { rows, options } = place;
  const { counter, initial, floor, count, limit } = change;
  const _id = idOf(series, counter);
  const signature = signatureOf(series);

  // Every value is sent as a bigint, since a number could turn the counter into a double. The filter leaves room for
  // the sum, since $add overflows in silence.
  const moved = await rows.findOneAndUpdate(
    { _id, signature, last_number: { $lte: limit - count } },
    [{ $set: { last_number: { $add: [{ $max: ['$last_number', floor] }, count] } } }],
    { ...options, returnDocument: 'after' },
  );
  if (moved) return lastOf(moved);

  // The counter is new, forgotten or full, or the series is not registered as this one.
  const { isNamed, last } = await lookUp(place, series, counter);
  if (last !== undefined) return undefined;

  if (!isNamed) await startSeries(place, series);
  const first = larger(initial, floor) + count;
  const writes = [guardWrite(series, randomInt(GUARDS)), upsert(_id, { $set: { signature, last_number: first } })];
  await rows.bulkWrite(writes, options);
  return first;
}

async function forgetCounters(place: Place, series: NamedSeries, choice: Choice): Promise<number> {
  const { rows, options } = place;
  const name = idOf(series, NAME_ROW);
  const named = await rows.findOne({ _id: name }, options);
  if (named) checkSignature(series, named.signature ?? '');
  else await refuseLost(place, series);

  const { row, day } = decisionOf(series, choice);
  if (!named) await startSeries(place, series);
  const writes = [
    upsert(name, { $set: { has_forgotten: true } }),
    upsert(idOf(series, row), { $max: { last_number: BigInt(day) } }),
    ...Array.from({ length: GUARDS }, (_, guard) => guardWrite(series, guard)),
  ];
  await rows.bulkWrite(writes, options);
  return removeCounters(place, series, choice);
}

/** Removes the chosen counters a page at a time, and gives their count. */
async function removeCounters({ rows, options }: Place, series: NamedSeries, choice: Choice): Promise<number> {
  const paging = { projection: { _id: 1 }, sort: { _id: 1 }, limit: COUNTERS_PER_PAGE, batchSize: COUNTERS_PER_PAGE };
  const lone = choice.counter === undefined ? undefined : idOf(series, COUNTER_PREFIX + choice.counter);
  const prefix = idOf(series, '');

  let removed = 0;
  let from: object = { $gte: idOf(series, COUNTER_PREFIX) };
  for (;;) {
    const filter = { _id: lone ?? { ...from, $lt: idOf(series, AFTER_COUNTERS) } };
    const page = (await rows.find(filter, { ...options, ...paging }).toArray()).map(({ _id }) => _id);

    const chosen = page.filter((_id) => isChosen(series, choice, _id.slice(prefix.length)));
    if (chosen.length > 0) await rows.bulkWrite([{ deleteMany: { filter: { _id: { $in: chosen } } } }], options);
    removed += chosen.length;

    const last = page[COUNTERS_PER_PAGE - 1];
    if (last === undefined) return removed;
    from = { $gt: last };
  }
}

/** Reads a counter. It refuses one that is forgotten, and a series that is stored as another. */
async function lookUp(
  place: Place,
  series: NamedSeries,
  counter: string,
): Promise<{ isNamed: boolean; last: bigint | undefined }> {
  const { rows, options } = place;
  const find = (wanted: string[]): Promise<Row[]> =>
    rows.find({ _id: { $in: wanted.map((row) => idOf(series, row)) } }, options).toArray();

  const found = await find([NAME_ROW, counter]);
  for (const { signature = '' } of found) checkSignature(series, signature);
  const [named, own] = [NAME_ROW, counter].map((row) => found.find(({ _id }) => _id === idOf(series, row)));
  if (!named) await refuseLost(place, series);

  if (named?.has_forgotten) {
    const decisions = await find(decisionRowsFor(series, counter));
    const days = decisions.map((decision) => Number(lastOf(decision)));
    refuseCovered(series, counter, days);
  }
  return { isNamed: named !== undefined, last: own && lastOf(own) };
}

/** For a series whose name row was not found. */
async function refuseLost({ rows, started, options }: Place, series: NamedSeries): Promise<void> {
  if (!(await started.findOne({ _id: series.key }, options))) return;
  // Outside a transaction, the series may have started between the two reads.
  if (await rows.findOne({ _id: idOf(series, NAME_ROW) }, options)) return;

  throw invalid(
    `Series "${series.key}" has been used, but ${ROWS} has lost it, so it would repeat its numbers. Stop its callers, ` +
      `and restore that collection or delete the series from ${STARTED}. Then advance each counter to the highest ` +
      'number in your documents.',
  );
}

/** Registers a series which the snapshot lacks. */
async function startSeries({ rows, started, options }: Place, series: NamedSeries): Promise<void> {
  refuseFaults(series);
  await rows.bulkWrite([upsert(idOf(series, NAME_ROW), { $set: { signature: signatureOf(series) } })], options);
  await started.bulkWrite([{ insertOne: { document: { _id: series.key } } }], options);
}
