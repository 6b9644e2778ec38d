// A process can load both the ES module and the CommonJS build, which share no variable.
import { existsSync, rmSync } from 'node:fs';
import { describe, expect, it } from 'vitest';
import { span } from '../../harness/lab.js';
import { newStore } from './sqlite-files.js';

/** A process whose `mint` is of the ES module build, and whose `required` is of the other. */
async function spawnWithBothBuilds(store) {
  async function openRequired(scope, from, options) {
    const { openMint } = process.getBuiltinModule('module').createRequire(from)('idmint');
    scope.required = await openMint(options);
    return scope.required.constructor === scope.mint.constructor;
  }
  const worker = await store.spawn();
  const isSameBuild = await worker.run(openRequired, import.meta.url, store.options);
  expect(isSameBuild).toBe(false);
  return worker;
}

/** Each mint of each worker takes `count` IDs, one by one and all at once. */
async function mintTogether(workers, count) {
  async function withEachMint({ mint, required }, count) {
    const ids = [];
    async function oneByOne(source) {
      for (let i = 0; i < count; i++) ids.push(await source.next('k'));
    }
    await Promise.all([mint, required].map(oneByOne));
    return ids;
  }
  const ids = await Promise.all(workers.map((worker) => worker.run(withEachMint, count)));
  return ids.flat().sort((a, b) => a - b);
}

function sharedWalFile() {
  const store = newStore();
  store.sql('PRAGMA journal_mode = WAL');
  store.sql('CREATE TABLE users (name)');
  return store;
}

describe('both builds in one process', () => {
  it('repeat no ID of each other, or of another such process', async () => {
    const store = newStore();
    const workers = [await spawnWithBothBuilds(store), await spawnWithBothBuilds(store)];
    expect(await mintTogether(workers, 50)).toEqual(span(1, 200));
  });

  // SQLite keeps its own list of the process's POSIX locks. A second copy of it would drop those of the first.
  it('keep the lock on a shared WAL file when one of them closes', async () => {
    const store = sharedWalFile();
    const worker = await spawnWithBothBuilds(store);
    expect(await mintTogether([worker], 5)).toEqual(span(1, 10));

    await worker.run(({ required }) => required.close());
    // A program that finds no lock on the file deletes the -wal as it closes.
    store.sql("INSERT INTO users VALUES ('ann')");
    expect(existsSync(`${store.file}-wal`)).toBe(true);
    expect(await worker.take('k', 2)).toEqual(span(11, 12));
  });

  it.runIf(process.platform === 'linux')('repeat no ID when the -wal that they share is deleted', async () => {
    const store = sharedWalFile();
    const worker = await spawnWithBothBuilds(store);
    expect(await mintTogether([worker], 2)).toEqual(span(1, 4));

    for (const suffix of ['-wal', '-shm']) rmSync(store.file + suffix);
    const other = await spawnWithBothBuilds(store);
    expect(await mintTogether([worker, other], 10)).toEqual(span(5, 44));
  });
});
