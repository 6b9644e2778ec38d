import { expect, it } from 'vitest';
import { commandLine } from '../../harness/cli.js';
import { configWith, serveFiles } from '../../harness/reloading.js';
import { PATIENT } from '../../harness/serving.js';

const WORKERS = 2;
const OLD = { store: 'sqlite:old.db' };
const NEW = { store: 'sqlite:new.db', witness: 'sqlite:witness.db', tables: 2 };
const TO_NEW = `--to ${NEW.store} --to-witness ${NEW.witness} --to-tables ${NEW.tables}`;
const config = (site) => configWith({ workers: WORKERS }, { ...site, keys: { bills: { strict: true } } });

async function start(test) {
  const cli = commandLine();
  const node = await serveFiles(test, { 'idmint.yaml': config(OLD) }, { folder: cli.folder });
  const ids = [];

  /** From each worker. A strict key needs the store for every ID. */
  async function mint() {
    for (let i = 0; i < 2 * WORKERS; i++) {
      const { status, text } = await node.ask('POST /v1/ids/bills');
      expect(status, text).toBe(200);
      ids.push(BigInt(JSON.parse(text).ids[0]));
    }
    expect(ids).toEqual([...new Set(ids)].sort((a, b) => Number(a - b)));
  }

  async function migrate(flags) {
    const wanted = node.lines('followed a migration').length + WORKERS;
    await cli.output(`migrate ${flags}`);
    await expect.poll(() => node.lines('followed a migration').length, PATIENT).toBe(wanted);
  }

  await mint();
  return { cli, node, mint, migrate };
}

it('a server follows a move to a next that it got by a reload, and then takes a file that names only that', async (test) => {
  const { node, mint, migrate } = await start(test);
  await node.reloads(config({ ...OLD, next: NEW }));
  await migrate(TO_NEW);
  await mint();

  await node.reloads(config({ ...OLD, next: NEW }));
  expect(await node.refuses(config(OLD))).toMatch(/store: the cluster has moved/);
  expect(await node.refuses(config({ store: 'sqlite:other.db', next: NEW }))).toMatch(/store: .*restart/);
  expect(await node.refuses(config({ ...NEW, tables: 1 }))).toMatch(/tables: the cluster has 2/);
  await node.replaceWorkers();
  await mint();

  await node.reloads(config(NEW));
  await node.replaceWorkers();
  await mint();
});

it('a file that names the new store too early is taken once the cluster is there', async (test) => {
  const { node, mint, migrate } = await start(test);
  await node.reloads(config({ ...OLD, next: NEW }));
  expect(await node.refuses(config(NEW))).toMatch(/store: .*use next/);
  await mint();

  await node.reloads(() => migrate(`--store ${OLD.store} --witness none --tables 1 --to-config idmint.yaml`));
  await mint();
  expect((await node.ask('GET /metrics')).text).toContain('idmint_reload_failed 0\n');
});

it('a server that was left behind by a move follows once it gets next', async (test) => {
  const { cli, node, mint } = await start(test);
  await cli.output(`migrate ${TO_NEW}`);
  expect(await node.statuses(undefined, 'bills')).toEqual([503]);
  await node.reloads(config({ ...OLD, next: NEW }));
  await expect.poll(() => node.lines('followed a migration').length, PATIENT).toBe(WORKERS);
  await mint();
});

it('after a move to more tables, the file may have the old number or the new', async (test) => {
  const { node, mint, migrate } = await start(test);
  await migrate('--to-tables 3');
  await node.reloads(config(OLD));
  await node.replaceWorkers();
  await mint();
  await node.reloads(config({ ...OLD, tables: 3 }));
  await mint();
});

it("after a move to more tables, Tinyid's segments are cut to one stripe", async (test) => {
  const cli = commandLine();
  const file = configWith({ compat: { tinyid: true } }, { ...OLD, keys: { orders: { step: 100 } } });
  const node = await serveFiles(test, { 'idmint.yaml': file }, { folder: cli.folder });
  async function segmentLength() {
    const { data, message } = JSON.parse((await node.ask('GET /tinyid/id/nextSegmentId?bizType=orders')).text);
    return data ? data.maxId - data.currentId : message;
  }
  await cli.output('keys update orders --step 5000');
  await expect.poll(segmentLength, PATIENT).toBe(5000);

  await node.logged('followed a migration', () => cli.output('migrate --to-tables 2'));
  expect(await segmentLength()).toBe(100);
});
