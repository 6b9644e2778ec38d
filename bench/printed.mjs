// The rows for templates, parameters and scopes.
import { randomBytes } from 'node:crypto';
import { FF1 } from '@noble/ciphers/ff1.js';
import { numberFormat, openMint } from '../dist/index.js';
import { compare, rate, tailOf } from './measure.mjs';

const { store } = JSON.parse(process.argv[2]);
const START = 2 ** 32;
const BATCH = 20_000;
const DAY_MS = 86_400_000;
const TENANTS = Array.from({ length: 100 }, (_, i) => `tenant${i}`);
const mint = await openMint({ initialize: true, store });
let keys = 0;
/** Every ID's last character is added to this, which makes V8 build the whole string. */
let consumed = 0;

async function newKey(definition) {
  const key = `bench-${process.pid}-${keys++}`;
  await mint.keys.create(key, { step: 1000, ...definition });
  return key;
}

const template = (pattern, more) => ({ kind: 'template', pattern, start: START, ...more });

class ByHand {
  counter = START;
  dayEnd = 0;
  prefix = '';
  next() {
    const now = Date.now();
    if (now >= this.dayEnd) {
      this.dayEnd = now - (now % DAY_MS) + DAY_MS;
      this.prefix = `ORD-${new Date(now).toISOString().slice(0, 10).replaceAll('-', '')}-`;
    }
    return `${this.prefix}${this.counter++}`;
  }
}

// Each loop is written out, so that each has call sites of its own, as a program's would.
async function handBatch(ids) {
  let sum = 0;
  for (let i = 0; i < BATCH; i++) {
    const id = ids.next();
    sum += id.charCodeAt(id.length - 1);
  }
  consumed += sum;
  return BATCH;
}

async function generatorBatch(ids) {
  let sum = 0;
  for (let i = 0; i < BATCH; i++) {
    const id = ids.tryNext() ?? (await ids.next());
    sum += id.charCodeAt(id.length - 1);
  }
  consumed += sum;
  return BATCH;
}

async function paramsBatch(key) {
  let sum = 0;
  for (let i = 0; i < BATCH; i++) {
    const id = await mint.next(key, { params: { tenant: TENANTS[i % TENANTS.length] } });
    sum += id.charCodeAt(id.length - 1);
  }
  consumed += sum;
  return BATCH;
}

async function scopeBatch(key) {
  let sum = 0;
  for (let i = 0; i < BATCH; i++) {
    const id = await mint.next(key, { scope: TENANTS[i % TENANTS.length] });
    sum += id.charCodeAt(id.length - 1);
  }
  consumed += sum;
  return BATCH;
}

async function scrambledBatch(key) {
  for (const id of await mint.take(key, 1000)) consumed += id.charCodeAt(id.length - 1);
  return 1000;
}

async function scrambledNextBatch(key) {
  for (let i = 0; i < 1000; i++) {
    const id = await mint.next(key);
    consumed += id.charCodeAt(id.length - 1);
  }
  return 1000;
}

async function snowflakeBatch(key) {
  for (const id of await mint.take(key, BATCH)) consumed += id.charCodeAt(id.length - 1);
  return BATCH;
}

async function formatBatch(formatOf) {
  const date = new Date();
  for (let i = 0; i < 1000; i++) {
    const format = formatOf(TENANTS[i % TENANTS.length]);
    consumed += format.period(date).length + format.print(i, { params: { date } }).length;
  }
  return 1000;
}

const ff1 = FF1(10, randomBytes(32));
let unscrambled = START;
async function libraryBatch() {
  for (let i = 0; i < 100; i++) {
    const id = ff1.encrypt(Array.from(`${unscrambled++}`.padStart(12, '0'), Number)).join('');
    consumed += id.charCodeAt(id.length - 1);
  }
  return 100;
}

/** Each round has a new key, so it pays for every refill from cold. */
const generated = (pattern, more) => async () => {
  const ids = await mint.generator(await newKey(template(pattern, more)));
  return { value: await rate(() => generatorBatch(ids)), tailMs: await tailOf(() => ids.tryNext() ?? ids.next()) };
};

/** One key for all rounds: the round that warms up creates the tenants' counters. */
async function awaited(definition, batch) {
  const key = await newKey(definition);
  return async () => ({ value: await rate(() => batch(key)) });
}

async function snowflakes(key, pattern) {
  await mint.keys.create(`bench-${process.pid}-${key}`, { kind: 'snowflake', pattern });
  return async () => ({ value: await rate(() => snowflakeBatch(`bench-${process.pid}-${key}`)) });
}

const FISCAL = { yearStart: '04-06', yearOffset: 543, dayStart: '04:00', timeZone: 'Europe/London' };
const newFormat = (tenant) => numberFormat(`${tenant}/{date:FF-NN}/{seq:4}`, FISCAL);
const keptFormat = newFormat('acme');

const hand = new ByHand();
const byHand = async () => ({ value: await rate(() => handBatch(hand)) });
const rows = {
  dated: await compare(generated('ORD-{date:yyyyMMdd}-{seq}'), byHand),
  stamped: await compare(generated('{timestamp}{node:4}{seq}'), byHand),
  params: await compare(await awaited(template('{tenant}-{date:yyyyMMdd}-{seq}{check:luhn}'), paramsBatch), byHand),
  scopedTemplate: await compare(
    await awaited({ ...template('INV-{date:yyyyMMdd}-{seq}{check:luhn}'), scoped: true }, scopeBatch),
    byHand,
  ),
  scoped: await compare(await awaited({ start: START, scoped: true }, scopeBatch), byHand),
  scrambled: await compare(await awaited(template('{seq:12:scrambled}'), scrambledBatch), async () => ({
    value: await rate(libraryBatch),
  })),
  scrambledNext: await compare(
    await awaited(template('{seq:12:scrambled}'), scrambledNextBatch),
    await awaited(template('{seq:12:scrambled}'), scrambledBatch),
  ),
  fiscal: await compare(generated('{date:FFFF}Q{date:Q}/{date:R}/{seq}', { ...FISCAL, reset: 'quarter' }), byHand),
  alphabet: await compare(generated('{seq:14:custom}', { alphabet: 'CDFHJ279' }), generated('{seq:14}')),
  snowflakePattern: await compare(await snowflakes('text', 'iss_{id:base32:lower}'), await snowflakes('plain')),
  numberFormat: await compare(
    async () => ({ value: await rate(() => formatBatch(newFormat)) }),
    async () => ({ value: await rate(() => formatBatch(() => keptFormat)) }),
  ),
};
await mint.close();
console.log(JSON.stringify({ rows, consumed }));
