// npm run build && node test/faults/witness-cost.mjs STORE WITNESS
// Prints what a witness costs a strict key, for which each call is a reservation.
import { fileURLToPath } from 'node:url';
import { Argument, Command } from 'commander';
import { runnerImport } from 'vite';

const load = async (path) => (await runnerImport(fileURLToPath(new URL(path, import.meta.url)))).module;
const { STORES } = await load('../harness/stores.ts');
const { MintingProcess } = await load('../harness/processes.ts');

/** The two clusters take short turns, so that other work on the machine slows both alike. */
const TURNS = 15;
const TURN_MS = 500;

const kind = (name) => new Argument(name).choices(Object.keys(STORES));
const { args } = new Command().addArgument(kind('<store>')).addArgument(kind('<witness>')).parse();
const [store, witness] = await Promise.all(args.map((name) => STORES[name].start()));

async function mintFor({ mint }, ms) {
  const ids = [];
  for (const until = performance.now() + ms; performance.now() < until; ) ids.push(Number(await mint.next('tickets')));
  return ids;
}

async function startCluster(processes, witnessUrl) {
  const options = { store: await store.newUrl(), witness: witnessUrl, keys: { tickets: { strict: true } } };
  const workers = [];
  while (workers.length < processes) workers.push(await new MintingProcess().open(options));
  return { workers, ids: [], rates: [] };
}

async function takeTurn({ workers, ids, rates }) {
  const begunMs = performance.now();
  const minted = (await Promise.all(workers.map((worker) => worker.run(mintFor, TURN_MS)))).flat();
  rates.push((1000 * minted.length) / (performance.now() - begunMs));
  ids.push(...minted);
}

const median = (values) => values.toSorted((a, b) => a - b)[values.length >> 1];

const rows = [];
for (const processes of [1, 4]) {
  const [alone, pair] = [await startCluster(processes), await startCluster(processes, await witness.newUrl())];
  for (let turn = 0; turn < TURNS; turn++) for (const cluster of [alone, pair]) await takeTurn(cluster);
  await Promise.all([...alone.workers, ...pair.workers].map((worker) => worker.stop()));

  const distinct = new Set(pair.ids).size;
  rows.push({
    processes,
    'alone, a second': Math.round(median(alone.rates)),
    'witnessed, a second': Math.round(median(pair.rates)),
    ratio: Number(median(pair.rates.map((rate, turn) => rate / alone.rates[turn])).toFixed(2)),
    'witnessed IDs': pair.ids.length,
    'values lost': pair.ids.reduce((a, b) => Math.max(a, b)) - distinct,
    repeats: pair.ids.length - distinct,
  });
}
console.table(rows);
await Promise.all([store.stop(), witness.stop()]);
