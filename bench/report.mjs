import { median } from './measure.mjs';

const IDS = ' IDs/s';
const CALLS = ' calls/s';
const COUNTERS = ' counters/s';
const RELEASE = 'the last release';
const ENGINES = {
  postgres: 'PostgreSQL',
  mysql: 'MySQL',
  mariadb: 'MariaDB',
  sqlite: 'SQLite',
  zookeeper: 'ZooKeeper',
};

/** Each is measured on several engines. */
const ENGINE_ROWS = {
  scopes: { work: 'strict over 3,000 scopes', against: 'bare SQL', unit: IDS, least: 0.3 },
  cards: { work: 'ID cards over 3,000 regions', against: 'bare SQL', unit: IDS, least: 0.3 },
  newScopes: { work: 'a new scope for each call', against: 'bare SQL', unit: IDS, least: 0.2 },
  scopesThen: { work: 'strict over 3,000 scopes', against: RELEASE, unit: IDS, least: 8 },
  newScopesThen: { work: 'a new scope for each call', against: RELEASE, unit: IDS, least: 8 },
  witnessedScopes: { work: '3,000 scopes, with a witness', against: 'without', unit: IDS, least: 0.4 },
  witnessedNewScopes: { work: 'new scopes, with a witness', against: 'without', unit: IDS, least: 0.4 },
  oneCaller: { work: 'one strict caller', against: RELEASE, unit: IDS, least: 0.95 },
  hot: { work: 'one strict counter, 256 callers', against: RELEASE, unit: IDS, least: 0.95 },
  opening: { work: 'opening with 10,000 keys', against: RELEASE, unit: ' keys/s', least: 5 },
};

const onEachEngine = Object.entries(ENGINE_ROWS).flatMap(([name, row]) =>
  Object.entries(ENGINES).map(([engine, title]) => [`${name} ${engine}`, { ...row, work: `${row.work}, ${title}` }]),
);

const atScale = (work) => ({ work: `${work}, 1.1M counters`, against: 'a tenth as many', unit: COUNTERS, least: 0.8 });

const besideNext = (work) => ({ work, against: 'await next of a dated template', unit: CALLS });
const besideGet = (work) => ({ work: `HTTP, pipelined: ${work}`, against: '1 ID', unit: CALLS });
const besideIncr = (work) => ({ work: `pipelined ${work}`, against: 'INCR of a sequence', unit: CALLS });
const atTenTimes = (work) => ({ work, against: 'a tenth as many', unit: ' a second', least: 0.5 });

const FEATURE_ROWS = {
  base62: besideNext('await next, base62'),
  verhoeff: besideNext('await next, Verhoeff check'),
  iban: besideNext('await next, IBAN check'),
  backDated: besideNext('await next, a new Date in each call'),
  sharedParam: besideNext('await next, a new shared parameter in each call'),
  custom: besideNext('await next, a custom key'),
  decodeTemplate: besideNext('decode, a template'),
  decodeSnowflake: besideNext('decode, a snowflake'),
  bounds: besideNext('bounds'),
  scrambledScopes: { work: 'await next, scrambled, 3,000 scopes', against: 'not scrambled', unit: IDS },
  largeTake: { work: 'take of 100,000, a template', against: 'a take of 1,000', unit: IDS },
  advanceTogether: atTenTimes('keys.advance, 1,000 scopes together'),
  counterTogether: { work: 'keys.counter, 1,000 scopes together', against: 'strict next', unit: CALLS },
  listKeys: atTenTimes('keys.list, 3,000 keys'),
  status: atTenTimes('status, 3,000 keys'),
  httpBody: besideGet('parameters in a body'),
  httpDecode: besideGet('decode'),
  httpRanges: besideGet('ranges'),
  httpWatch: besideGet('watch'),
  leaf: besideGet("Leaf's route"),
  tinyid: besideGet("Tinyid's route"),
  incrTemplate: besideIncr('INCR of a template'),
  incrBy: besideIncr('INCRBY'),
  multi: besideIncr('MULTI, INCR, EXPIRE, EXEC'),
  incrScopes: besideIncr('INCR over 1,000 scopes'),
  gaplessTake: { work: 'gapless take of 10,000, a pattern', against: 'integers', unit: IDS },
  commandMany: { work: 'idmint next -n 1000000', against: '-n 1', unit: ' ms' },
  commandImport: { work: 'idmint import, 3,000 keys', against: '300 keys', unit: ' ms', most: 10 },
};

const besideUuid = (work) => ({ work: `Python: ${work}`, against: 'uuid.uuid4()', unit: IDS });
const besideAtomic = (work) => ({ work: `Java: ${work}`, against: 'AtomicLong', unit: IDS });

const LANGUAGE_ROWS = {
  pythonNext: { ...besideUuid('next'), least: 3 },
  pythonThreads: { ...besideUuid('next, 4 threads'), least: 3 },
  pythonTake: besideUuid('take of 1,000'),
  pythonAsked: besideUuid('next, a snowflake from the server'),
  javaHandle: { ...besideAtomic('nextLong of a handle'), least: 0.7 },
  javaThreads: { ...besideAtomic('nextLong of a handle, 4 threads'), least: 0.7 },
  javaNamed: besideAtomic('nextLong(key)'),
  javaTake: besideAtomic('takeLongs of 1,000'),
  javaAsked: besideAtomic('nextLong, a snowflake from the server'),
};

/** `least` and `most` bound the median ratio, or our own figure where there is no baseline. */
const ROWS = {
  number: { work: 'generator, numbers', against: 'a bare counter', unit: IDS, least: 0.8 },
  numberFloor: { work: 'generator, numbers', against: 'a bare counter in the same loop', unit: IDS },
  string: { work: 'generator, strings', against: 'crypto.randomUUID()', unit: IDS, least: 8 },
  awaited: { work: 'await mint.next(key)', against: 'a resolved string', unit: IDS, least: 0.7 },
  awaitedNumber: { work: "await mint.next(key, { as: 'number' })", against: 'the plain call', unit: IDS, least: 0.8 },
  dated: { work: 'generator, ORD-{date:yyyyMMdd}-{seq}', against: 'by hand', unit: IDS, least: 0.8 },
  stamped: { work: 'generator, {timestamp}{node:4}{seq}', against: 'by hand', unit: IDS, least: 0.8 },
  params: { work: 'next with params, 100 tenants, Luhn', against: 'by hand', unit: IDS, least: 0.25 },
  scopedTemplate: { work: 'next with scope, 100 tenants, Luhn', against: 'by hand', unit: IDS, least: 0.25 },
  scoped: { work: 'next with scope, 100 tenants, a sequence', against: 'by hand', unit: IDS, least: 0.25 },
  scrambled: { work: 'take of 1,000 scrambled', against: 'one library FF1 call an ID', unit: IDS, least: 20 },
  scrambledNext: { work: 'await next, scrambled', against: 'its take of 1,000', unit: IDS, least: 0.5 },
  fiscal: { work: 'generator, fiscal quarter, Roman month, dayStart', against: 'by hand', unit: IDS },
  alphabet: { work: 'generator, a custom alphabet', against: 'decimal', unit: IDS },
  snowflakePattern: { work: 'take, a snowflake in base32', against: 'in decimal', unit: IDS },
  numberFormat: { work: 'numberFormat, made for each number', against: 'made once', unit: IDS },
  snowflake: { work: 'snowflake, sustained', against: "the layout's ceiling", unit: IDS, least: 0.95 },
  client: { work: 'client, strings', against: 'the library', unit: IDS, least: 0.8 },
  clientSnowflake: { work: 'client, await next, a snowflake', against: 'the library', unit: IDS, least: 0.5 },
  clientDated: { work: 'client, await next, a dated template', against: 'the library', unit: IDS, least: 0.5 },
  clientTake: { work: 'client, take of 100,000, a dated template', against: 'the library', unit: IDS },
  clientHeldScopes: { work: 'client, await next, 3,000 scopes, step 1,000', against: 'the library', unit: IDS },
  clientScopes: { work: 'client, 3,000 strict scopes, 256 callers', against: 'the library', unit: IDS, least: 0.5 },
  clientManyCallers: { work: 'client, 3,000 strict scopes, 2,560 callers', against: 'the library', unit: IDS },
  http: { work: 'HTTP, 1 ID', against: 'node:http, a constant', unit: IDS, least: 0.85 },
  httpBatch: { work: 'HTTP, 1,000 IDs', against: 'Redis in memory, 16 deep', unit: IDS, least: 7 },
  httpTail: { work: 'HTTP, 1,000 IDs: p99', against: 'its own median', unit: ' ms', most: 5 },
  httpCards: { work: 'HTTP, ID cards, 256 connections', against: 'a sequence', unit: IDS, least: 0.3 },
  incr: { work: 'INCR', against: 'Redis, appendfsync always', unit: IDS, least: 1 },
  incrDeep: { work: 'INCR, 16 deep', against: 'Redis, appendfsync always', unit: IDS, least: 1 },
  incrVolatile: { work: 'INCR', against: 'Redis in memory', unit: IDS },
  incrDeepVolatile: { work: 'INCR, 16 deep', against: 'Redis in memory', unit: IDS, least: 1 },
  strict: { work: 'strict key, 256 callers', against: 'SELECT FOR UPDATE', unit: IDS, least: 30 },
  witnessed: { work: 'generator, strings, with a witness', against: 'without', unit: IDS, least: 0.95 },
  witnessedStrict: { work: 'strict key, 256 callers, with a witness', against: 'without', unit: IDS, least: 0.35 },
  ...Object.fromEntries(onEachEngine),
  doctor: atScale('doctor'),
  list: atScale('keys counters'),
  repair: atScale('repair with a margin'),
  heal: atScale('repair that levels every row'),
  migrate: atScale('migrate'),
  migrateThen: { work: 'migrate, 1.1M counters', against: `${RELEASE}, with 9,000`, unit: COUNTERS, least: 20 },
  gaplessPostgres: { work: 'gapless and an insert, PostgreSQL', against: 'an UPDATE by hand', unit: IDS, least: 0.7 },
  gaplessMysql: { work: 'gapless and an insert, MySQL', against: 'an UPDATE by hand', unit: IDS, least: 0.55 },
  gaplessSqlite: { work: 'gapless and an insert, SQLite', against: 'an UPDATE by hand', unit: IDS, least: 0.7 },
  gaplessMongo: { work: 'gapless and an insert, MongoDB', against: 'an $inc by hand', unit: IDS, least: 0.7 },
  mongooseInsertMany: { work: 'Mongoose insertMany of 10,000', against: 'no plugin', unit: IDS, least: 0.8 },
  mongooseSave: { work: 'Mongoose save', against: 'mongoose-sequence', unit: IDS },
  moveToPostgres: { work: 'longest wait: SQLite to PostgreSQL', unit: ' ms', most: 5000 },
  moveToWitness: { work: 'longest wait: adding a witness', unit: ' ms', most: 5000 },
  moveToThree: { work: 'longest wait: two MySQL servers to three', unit: ' ms', most: 5000 },
  steadyCold: { work: 'steady load, first 5 s', unit: ' waits' },
  steady: { work: 'steady load, next 15 s', unit: ' waits', most: 0 },
  keyStart: { work: '10,000 keys: start-up', against: '1,000 keys', unit: ' ms', most: 12 },
  keyMemory: { work: '10,000 keys: heap', against: '1,000 keys', unit: ' bytes', most: 12 },
  keyBytes: { work: '10,000 keys: heap a key', unit: ' bytes', most: 10_000 },
  keyIdle: { work: '10,000 keys: idle store calls', against: '1,000 keys', unit: '', most: 1 },
  command: { work: 'idmint next', against: 'node -e 0', unit: ' ms', most: 5 },
  ...FEATURE_ROWS,
  ...LANGUAGE_ROWS,
};

const short = (n) => new Intl.NumberFormat('en-US', { notation: 'compact', maximumSignificantDigits: 3 }).format(n);
const time = (ms) => (ms < 1 ? `${short(ms * 1000)} µs` : ms < 1000 ? `${short(ms)} ms` : `${short(ms / 1000)} s`);
const amount = (value, unit) => (unit === ' ms' ? time(value) : `${short(value)}${unit}`);
const figure = (side, unit) =>
  side ? `${amount(side.value, unit)}${side.tailMs ? `, ${time(side.tailMs)}` : ''}` : '';
const table = (head, rows) => [head, head.map(() => '---'), ...rows].map((row) => `| ${row.join(' | ')} |`).join('\n');

export function targetTable(results) {
  const rows = Object.entries(ROWS).flatMap(([name, { work, against = '', unit, least, most }]) => {
    if (!results[name]) return [];
    const { ratios, ours, baseline } = results[name];
    const judged = ratios ? median(ratios) : ours.value;
    const ratio = ratios ? `${short(judged)}x (${short(Math.min(...ratios))}-${short(Math.max(...ratios))})` : '';
    const bound = least === undefined ? most !== undefined && `≤ ${ratios ? most : amount(most, unit)}` : `≥ ${least}`;
    const verdict = judged < least || judged > most ? '**missed**' : 'met';
    return [
      [
        work,
        figure(ours, unit),
        against,
        figure(baseline, unit),
        ratio,
        bound ? `${bound}${ratios ? 'x' : ''}: ${verdict}` : '',
      ],
    ];
  });
  return table(['work', 'ours, and tail', 'baseline', 'its figure, and tail', 'ratio (range)', 'target'], rows);
}

export function peerTable(peers) {
  const rows = peers.map((peer) => [
    peer.name,
    short(peer.value),
    time(peer.tailMs),
    `${peer.repeats.toLocaleString('en-US')} in ${short(peer.checked)}`,
  ]);
  return table(['generator', 'strings a second', 'tail', 'repeats'], rows);
}

export function peerChart(peers) {
  const fastest = Math.max(...peers.map(({ value }) => value));
  const bars = peers
    .toSorted((a, b) => b.value - a.value)
    .map(({ name, value }, i) => {
      const [y, width] = [44 + i * 28, Math.max(1, Math.round((value / fastest) * 420))];
      return (
        `<text x="210" y="${y + 14}" text-anchor="end">${name}</text>` +
        `<rect x="220" y="${y}" width="${width}" height="20" fill="${name.startsWith('idmint') ? '#1f6feb' : '#8c959f'}"/>` +
        `<text x="${226 + width}" y="${y + 14}">${short(value)}</text>`
      );
    });
  const title = 'IDs a second, as strings, in one process';
  return [
    `<svg xmlns="http://www.w3.org/2000/svg" width="700" height="${52 + peers.length * 28}" font-family="sans-serif" font-size="13">`,
    `<title>${title}</title><rect width="100%" height="100%" fill="#fff"/><text x="220" y="26" font-weight="bold">${title}</text>`,
    ...bars,
    '</svg>\n',
  ].join('\n');
}
