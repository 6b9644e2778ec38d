import fc from 'fast-check';
import { expect, it } from 'vitest';
import { RowJoin } from '../../../src/ledger/operations/join.js';

/** A database with one table, which it scans in the order given. */
function database(rows, pageRows, calls) {
  const scan = async (_, cursor = '0') => {
    const end = Number(cursor) + pageRows;
    return { rows: rows.slice(Number(cursor), end), cursor: end < rows.length ? `${end}` : undefined };
  };
  const counter = async (address) => {
    calls.reads++;
    return rows.find(({ key, counter }) => key === address.key && counter === address.counter);
  };
  return { callBriefly: (work) => work({ scan }), batches: { counter } };
}

const NAMES = ['a', 'b'].flatMap((key) => Array.from({ length: 12 }, (_, n) => ({ key, counter: `${n}` })));
const tables = fc.array(fc.record({ names: fc.shuffledSubarray(NAMES), pageRows: fc.integer({ min: 1, max: 9 }) }), {
  minLength: 1,
  maxLength: 4,
});

async function join(given, mostWeight) {
  const calls = { reads: 0 };
  const contents = given.map(({ names }, place) =>
    names.map((name) => ({ ...name, value: BigInt(100 * place + NAMES.indexOf(name)) })),
  );
  const databases = given.map(({ pageRows }, place) => database(contents[place], pageRows, calls));
  const keys = ['a', 'b'].map((name) => ({
    name,
    rowless: ['', '0'],
    places: databases.map((database) => ({ database, address: { table: 0, generation: 1, key: name, counter: '' } })),
  }));

  const reports = [];
  for await (const page of new RowJoin(keys, mostWeight).pages()) reports.push(...page);
  return { reports, contents, calls };
}

it('reports every counter with all of its rows, and counts it once, however few may wait', async () => {
  const property = fc.asyncProperty(tables, fc.integer({ min: 0, max: 250 }), async (given, mostWeight) => {
    const { reports, contents } = await join(given, mostWeight);
    for (const { key, counter, values } of reports) {
      const isIt = (row) => row.key === key.name && row.counter === counter;
      expect(values).toEqual(contents.map((rows) => rows.find(isIt)?.value));
    }

    const names = [...contents.flat().map(({ key, counter }) => `${key} ${counter}`), 'a ', 'b ', 'a 0', 'b 0'];
    const counted = reports.filter(({ isRepeat }) => !isRepeat).map(({ key, counter }) => `${key.name} ${counter}`);
    expect(counted.sort()).toEqual([...new Set(names)].sort());
  });
  await fc.assert(property, { seed: 1, numRuns: 300 });
});

it('reads no row by name while all fit in memory', async () => {
  const property = fc.asyncProperty(tables, async (given) => {
    expect((await join(given, undefined)).calls.reads).toBe(0);
  });
  await fc.assert(property, { seed: 1, numRuns: 50 });
});
