import { execFile } from 'node:child_process';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';

/** A shared machine varies more from round to round than most ratios differ from 1. */
export const ROUNDS = 15;
export const MAIN = fileURLToPath(new URL('../dist/cli/main.js', import.meta.url));

export const run = async (program, args, options) => (await promisify(execFile)(program, args, options)).stdout;

/** Runs a script of this folder in a process of its own, and returns the JSON that it prints. */
export async function inProcess(script, input) {
  const path = fileURLToPath(new URL(script, import.meta.url));
  return JSON.parse(await run(process.execPath, ['--expose-gc', path, JSON.stringify(input)]));
}

export function percentile(values, share) {
  return Float64Array.from(values).sort()[Math.min(values.length - 1, Math.floor(values.length * share))];
}

export const median = (values) => percentile(values, 0.5);

/**
 * Runs `ours` and `baseline` in turn, after one round to warm up. Each returns `{ value, tailMs }`. A ratio is always
 * taken within one round, so that a machine whose speed drifts does not skew it.
 */
export async function compare(ours, baseline, rounds = ROUNDS) {
  const pairs = [];
  for (let round = 0; round <= rounds; round++) {
    const pair = round % 2 ? [await ours(), await baseline()] : [await baseline(), await ours()].reverse();
    if (round > 0) pairs.push(pair);
  }
  const side = (i) => ({
    value: median(pairs.map((pair) => pair[i].value)),
    tailMs: pairs[0][i].tailMs && median(pairs.map((pair) => pair[i].tailMs)),
  });
  return { ratios: pairs.map(([a, b]) => a.value / b.value), ours: side(0), baseline: side(1) };
}

/** Calls `batch`, which returns how many IDs it consumed, for `ms`. Returns IDs a second. */
export async function rate(batch, ms = 700) {
  const begun = performance.now();
  let count = 0;
  while (performance.now() - begun < ms) count += await batch();
  return (count * 1000) / (performance.now() - begun);
}

/** The 99.9th percentile of single calls. It is a pass of its own, as reading the clock costs more than most IDs. */
export async function tailOf(call, calls = 100_000) {
  const times = new Float64Array(calls);
  for (let i = 0; i < calls; i++) {
    const begun = performance.now();
    const id = call();
    if (id instanceof Promise) await id;
    times[i] = performance.now() - begun;
  }
  return percentile(times, 0.999);
}

/** `callers` loops that each await `call` for `ms`. */
export async function concurrently(callers, call, ms = 1500) {
  const begun = performance.now();
  const times = [];
  const ids = new Set();
  const loop = async () => {
    for (let now = performance.now(); now - begun < ms; now = performance.now()) {
      ids.add(await call());
      times.push(performance.now() - now);
    }
  };
  await Promise.all(Array.from({ length: callers }, loop));
  const value = (times.length * 1000) / (performance.now() - begun);
  return { value, tailMs: percentile(times, 0.99), repeats: times.length - ids.size };
}
