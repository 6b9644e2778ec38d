import { spawnSync } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { expect, it, onTestFinished } from 'vitest';
import { printMetrics } from '../../../src/server/figures/metrics.js';
import { addReports, countsOf, NO_REPORT } from '../../../src/server/figures/report.js';
import { describeWith } from '../../harness/needs.js';
import { findProgram } from '../../harness/servers.js';
import { startService } from '../../harness/service.js';

const promtool = findProgram('promtool');
const key = (name, figures) => ({
  name,
  kind: 'sequence',
  held: 1,
  runwaySeconds: 300,
  rate: 1,
  minted: 1,
  waits: 0,
  waiting: 0,
  used: 0,
  ...figures,
});
const lane = (figures) => ({
  lane: 0,
  store: 's',
  table: 0,
  state: 'up',
  error: null,
  reservations: 1,
  failures: 0,
  latencyMs: 1,
  ...figures,
});

async function scrape() {
  const service = await startService({ tables: 2, keys: { orders: {}, 订单: { max: 10 } } });
  onTestFinished(service.stop);
  for (const path of ['orders', 'orders?count=5', '订单?count=9', 'nothing']) await service.call(`GET /v1/ids/${path}`);
  return (await service.call('GET /metrics')).body;
}

it('counts IDs, errors, space and reservations', async () => {
  const text = await scrape();
  const lines = text.split('\n');
  for (const line of [
    'idmint_minted_total 15',
    'idmint_key_minted_total{key="orders"} 6',
    'idmint_key_used_ratio{key="订单"} 0.9',
    'idmint_request_errors_total{code="UNKNOWN_KEY"} 1',
    'idmint_lane_state{lane="1",state="up"} 1',
    'idmint_reservation_errors_total{lane="1"} 0',
    'idmint_ready 1',
  ]) {
    expect(lines).toContain(line);
  }
  const count = Number(/idmint_reservation_seconds_count\{lane="0"\} (\d+)/.exec(text)[1]);
  expect(count).toBeGreaterThan(0);
  expect(lines).toContain(`idmint_reservation_seconds_bucket{lane="0",le="+Inf"} ${count}`);
});

it('has every metric that the alerts and the docs name', async () => {
  const text = await scrape();
  for (const file of ['deploy/alerts.yaml', 'docs/service.md']) {
    for (const name of readFileSync(file, 'utf8').match(/idmint_[a-z_]+/g))
      expect(text).toMatch(new RegExp(`^(# TYPE )?${name}\\b`, 'm'));
  }
});

it('starts at 0 every error that an alert counts, so that the first burst is a rise', async () => {
  const alerting = /idmint_request_errors_total\{code=~"(.*?)"/.exec(readFileSync('deploy/alerts.yaml', 'utf8'))[1];
  const documented = readFileSync('docs/library.md', 'utf8').match(/(?<=`)[A-Z_]+(?=`)/g);
  const codes = [...documented, 'INTERNAL'].filter((code) => new RegExp(`^(${alerting})$`).test(code));
  expect(codes).toEqual(expect.arrayContaining(['STORE_ROLLED_BACK', 'NO_FREE_NODE']));
  const lines = (await scrape()).split('\n');
  for (const code of codes) expect(lines).toContain(`idmint_request_errors_total{code="${code}"} 0`);
});

it('names few of 50,000 keys, and among them those in trouble', async () => {
  const keys = Array.from({ length: 50_000 }, (_, i) => key(`k${i}`));
  keys.push(key('full', { used: 0.9 }), key('short', { runwaySeconds: 2 }), key('busy', { minted: 1000 }));
  const shares = keys.toSorted((a, b) => b.used - a.used);
  const lines = (await printMetrics({ ...NO_REPORT, keys }, shares)).split('\n');
  expect(lines.length).toBeLessThan(500);
  expect(lines).toEqual(
    expect.arrayContaining([
      'idmint_minted_total 51002',
      'idmint_key_used_ratio{key="full"} 0.9',
      'idmint_key_runway_seconds{key="short"} 2',
      'idmint_key_minted_total{key="busy"} 1000',
    ]),
  );
});

it("adds workers' counts, takes the worse of their other figures, and keeps only the counts of one that ended", () => {
  const well = {
    ...NO_REPORT,
    workers: 1,
    ready: true,
    nodes: [3],
    clockOffsetMs: 5,
    keys: [key('a')],
    lanes: [lane()],
    latencies: [{ buckets: [1], count: 2, totalSeconds: 3 }],
    errors: { X: 1 },
  };
  const ill = {
    ...well,
    ready: false,
    nodes: [1],
    clockOffsetMs: -9,
    keys: [key('a', { runwaySeconds: 0, used: 0.5 })],
    lanes: [lane({ state: 'down' })],
  };
  const counts = { latencies: [{ buckets: [2], count: 4, totalSeconds: 6 }], errors: { X: 2 } };
  expect(addReports(well, ill)).toMatchObject({
    ...{ ...counts, workers: 2, ready: false, nodes: [1, 3], clockOffsetMs: -9 },
    keys: [{ minted: 2, held: 2, runwaySeconds: 0, used: 0.5 }],
    lanes: [{ state: 'down', reservations: 2 }],
  });
  expect(addReports(countsOf(ill), well)).toMatchObject({
    ...{ ...counts, workers: 1, ready: true, nodes: [3], clockOffsetMs: 5 },
    keys: [{ minted: 2, held: 1, runwaySeconds: 300 }],
    lanes: [{ state: 'up', reservations: 2 }],
  });
});

describeWith({ promtool }, 'promtool', () => {
  const run = (args, input) => {
    const { status, stdout, stderr } = spawnSync(promtool, args, { input, encoding: 'utf8' });
    expect(status, stdout + stderr).toBe(0);
  };
  it('accepts the metrics', async () => run(['check', 'metrics'], await scrape()));
  it('accepts the alert rules', () => run(['check', 'rules', 'deploy/alerts.yaml']));
  it('finds that each alert fires for trouble alone', () =>
    run(['test', 'rules', 'test/servers/service/alerts.test.yaml']));
});
