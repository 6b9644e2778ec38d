import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { fileURLToPath, pathToFileURL } from 'node:url';
import { InvalidArgumentError, Option, program } from 'commander';
import { build } from 'vite';
import { PLANTS, planting } from './plants.mjs';

function whole(text) {
  if (/^\d{1,9}$/.test(text)) return Number(text);
  throw new InvalidArgumentError('Give a whole number.');
}

const { seeds, from, seed, witnessed, scoped, moving, lending, plant, trace, digests, keepGoing } = program
  .name('npm run simulate --')
  .description('Runs the engine on virtual time under seeded faults, and stops at the first seed that fails.')
  .option('--seeds <count>', 'how many seeds to run', whole, 300)
  .option('--from <seed>', 'the first of them', whole, 1)
  .addOption(new Option('--seed <seed>', 'run just this one').argParser(whole).conflicts(['seeds', 'from']))
  .option('--witnessed', 'run only seeds that have a witness, which every third has')
  .option('--scoped', 'run only seeds that have scoped keys, which every fifth has')
  .option('--moving', 'run only seeds that have a migration')
  .option('--lending', 'run only seeds in which clients borrow node numbers, which is every thirteenth')
  .addOption(new Option('--plant <bug>', 'put a bug in the code as it loads').choices(Object.keys(PLANTS)))
  .option('--trace', 'print every store call, fault and result')
  .option('--digests', "print a digest of each seed's events, to compare runs")
  .option('--keep-going', 'carry on after a failure')
  .parse()
  .opts();

/** One bundle of the sources runs faster than Vite's module runner, which reaches each import through a getter. */
async function load() {
  const outDir = mkdtempSync(join(tmpdir(), 'idmint-simulation-'));
  try {
    await build({
      configFile: false,
      logLevel: 'silent',
      plugins: plant ? [planting(plant)] : [],
      ssr: { noExternal: ['fastest-levenshtein'] },
      build: {
        ssr: fileURLToPath(new URL('run.ts', import.meta.url)),
        outDir,
        rolldownOptions: { output: { entryFileNames: 'run.mjs', chunkFileNames: '[hash].mjs' } },
      },
    });
    return await import(pathToFileURL(join(outDir, 'run.mjs')));
  } finally {
    rmSync(outDir, { recursive: true });
  }
}

const { hasLoans, hasMigration, hasScopes, hasWitness, runSeed } = await load();

// Stack traces would take much of the time, and a replay of the one seed has them.
if (seed === undefined) Error.stackTraceLimit = 0;
const [first, count] = seed === undefined ? [from, seeds] : [seed, 1];
const required = [witnessed && hasWitness, scoped && hasScopes, moving && hasMigration, lending && hasLoans].filter(
  Boolean,
);
const totals = {};
const startCpu = process.cpuUsage();
let [ran, failed, virtualMs] = [0, 0, 0];
for (let current = first; ran < count && (failed === 0 || keepGoing); current++) {
  if (seed === undefined && !required.every((has) => has(current))) continue;
  ran++;
  const world = await runSeed(current, trace ? console.log : undefined);
  virtualMs += world.nowMs;
  for (const [what, times] of Object.entries(world.counts)) totals[what] = (totals[what] ?? 0) + times;
  if (digests) console.log(`Seed ${current} has digest ${(world.digest >>> 0).toString(16)}`);
  if (ran % 5000 === 0) console.error(`${ran} of ${count} seeds`);
  if (world.failures.length === 0) continue;
  failed++;
  console.log(`Seed ${current} failed. ${world.failures[0]}`);
  console.log(`  npm run simulate -- --seed ${current}${plant ? ` --plant ${plant}` : ''} --trace`);
}

const { user, system } = process.cpuUsage(startCpu);
const cost = `${((user + system) / 1000 / ran).toFixed(1)} ms of CPU a seed`;
console.log(`${ran} seeds from ${first}, ${failed} failed; ${(virtualMs / 3.6e6).toFixed(1)} virtual hours; ${cost}`);
for (const what of Object.keys(totals).sort()) console.log(`${String(totals[what]).padStart(12)} ${what}`);
process.exitCode = failed > 0 ? 1 : 0;
