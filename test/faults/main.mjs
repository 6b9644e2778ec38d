// npm run faults -- [--ids COUNT] [--store NAME]... [--witness NAME]
import { fileURLToPath } from 'node:url';
import { Command, InvalidArgumentError, Option } from 'commander';
import { runnerImport } from 'vite';

const { faketimePrograms, runRound, STORES } = (await runnerImport(fileURLToPath(new URL('round.ts', import.meta.url))))
  .module;

function readCount(text) {
  const count = Number(text);
  if (Number.isSafeInteger(count) && count > 0) return count;
  throw new InvalidArgumentError('Give a whole number above 0.');
}

const command = new Command('npm run faults --')
  .description('Mints with real processes on real stores, under faults, and checks every ID.')
  .option('--ids <count>', 'the least number of IDs to check on each store', readCount, 1_000_000)
  .addOption(new Option('--store <name...>', 'by default, all').choices(Object.keys(STORES)))
  .addOption(
    new Option('--witness <name>', 'give each a witness, and restore both in turn').choices(Object.keys(STORES)),
  )
  .parse();
const { ids, store: names = Object.keys(STORES), witness } = command.opts();
const rounds = names.map((store) => (witness ? { store, witness } : { store }));
const storesOf = (kinds) => Object.values(kinds).map((kind) => STORES[kind]);
const titleOf = (kinds) =>
  storesOf(kinds)
    .map(({ title }) => title)
    .join(' witnessed by ');

const programs = Object.assign({}, faketimePrograms, ...rounds.flatMap(storesOf).map((store) => store.programs));
const missing = Object.keys(programs).filter((name) => !programs[name]);
if (missing.length > 0) command.error(`${missing.join(', ')} not found. Run scripts/install-test-servers.sh.`);
// Without a handler, Ctrl-C would skip the exit hook that ends frozen processes.
process.on('SIGINT', () => process.exit(130));

const reports = [];
for (const kinds of rounds) {
  console.error(`${titleOf(kinds)}: minting ${ids.toLocaleString('en')} IDs under faults`);
  const report = await runRound(kinds, ids);
  for (const { check, message } of report.violations) console.error(`  FAILED (${check}): ${message}`);
  reports.push(report);
}

const sum = (counts) => Object.values(counts).reduce((a, b) => a + b, 0);
const rowsOf = (field, label) =>
  [...new Set(reports.flatMap((report) => Object.keys(report[field])))]
    .sort()
    .map((name) => [`${label}: ${name}`, (report) => report[field][name] ?? 0]);
const rows = [
  ['IDs checked', (report) => report.ids],
  ['seconds', (report) => report.seconds],
  ['reservations', (report) => report.reservations],
  ['faults injected', (report) => sum(report.faults)],
  ...rowsOf('faults', 'fault'),
  ...(witness ? [['losses that processes reported', (report) => report.losses]] : []),
  ['errors seen', (report) => sum(report.errors)],
  ...rowsOf('errors', 'error'),
  ['starts that had to be retried', (report) => report.failedStarts],
  [`longest call, ms (timeoutMs is ${reports[0].timeoutMs})`, (report) => report.longestWaitMs],
  ['longest stall, ms', (report) => report.longestStallMs],
  ['guarantees broken', (report) => report.violations.length],
  ['repeats', (report) => report.repeats],
];
const table = [
  ['', ...rounds.map(titleOf)],
  ['---', ...names.map(() => '---:')],
  ...rows.map(([label, figure]) => [
    label,
    ...reports.map((report) => Math.round(figure(report)).toLocaleString('en')),
  ]),
];
const widths = table[0].map((_, column) => Math.max(...table.map((row) => row[column].length)));
for (const row of table) {
  console.log(`| ${row.map((cell, i) => (i ? cell.padStart(widths[i]) : cell.padEnd(widths[i]))).join(' | ')} |`);
}
console.log(
  "\nA stall lasts from a call to its key's next ID, across errors, less any time that the process was frozen.",
);
process.exitCode = reports.some(({ violations }) => violations.length > 0) ? 1 : 0;
