// Moves a store with `idmint migrate` while the library, a server's HTTP callers and a client all mint from it.
import { execFile, spawn } from 'node:child_process';
import { once } from 'node:events';
import { writeFileSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';
import { connect } from '../../dist/client/index.js';
import { openMint } from '../../dist/index.js';

const MAIN = fileURLToPath(new URL('../../dist/cli/main.js', import.meta.url));
const KEYS = {
  issues: { scoped: true, strict: true },
  tickets: { scoped: true, step: 10 },
  invoices: { strict: true },
  orders: {},
  events: { kind: 'snowflake' },
};
const CALLERS_EACH = 16;
const THINK_MS = 10;

/** All that was given, by counter. */
class Given {
  calls = 0;
  failures = [];
  repeats = 0;
  longestWaitMs = 0;
  #ids = new Map();

  async call(next, key, scope) {
    const begun = performance.now();
    try {
      const id = await next(key, scope);
      const ids = this.#ids.get(`${key} ${scope}`) ?? new Set();
      if (ids.has(id)) this.repeats++;
      this.#ids.set(`${key} ${scope}`, ids.add(id));
    } catch (error) {
      this.failures.push(`${key}: ${error.message}`);
    }
    this.calls++;
    this.longestWaitMs = Math.max(this.longestWaitMs, performance.now() - begun);
  }

  /** The numbers that strict counters have left out. */
  get skipped() {
    const strict = [...this.#ids].filter(([name]) => KEYS[name.split(' ')[0]].strict);
    return strict.reduce((sum, [, ids]) => sum + [...ids].reduce((a, b) => Math.max(a, b)) - ids.size, 0);
  }
}

/** `site` and `next` are options of the config. Half of the `counters` are strict. `timeoutMs` may be left out. */
export async function moveUnderLoad({ folder, site, next, counters, timeoutMs }) {
  const options = { ...site, next, timeoutMs, keys: KEYS };
  const config = `${folder}/move.yaml`;
  writeFileSync(config, `${JSON.stringify({ ...options, server: { port: 0, drainSeconds: 0 } })}\n`);
  const command = (...args) => promisify(execFile)(process.execPath, [MAIN, ...args, '--config', config]);
  await command('init');

  const server = spawn(process.execPath, [MAIN, 'serve', '--config', config], { stdio: ['ignore', 'pipe', 'ignore'] });
  const ended = once(server, 'close');
  const opened = [];
  try {
    const [greeting] = await Promise.race([once(server.stdout, 'data'), ended]);
    const [url] = /http:\/\/[\d.]+:\d+/.exec(greeting);
    const [mint, client] = [await openMint(options), connect({ urls: url, timeoutMs })];
    opened.push(mint, client);
    const interfaces = [
      (key, scope) => mint.next(key, { scope }),
      (key, scope) => client.next(key, { scope }),
      (key, scope) => overHttp(url, key, scope),
    ];

    const given = new Given();
    for (let first = 0; first < counters / 2; first += 500) {
      const scopes = Array.from({ length: 500 }, (_, i) => `t${first + i}`);
      await Promise.all(
        scopes.flatMap((scope) => ['issues', 'tickets'].map((key) => given.call(interfaces[0], key, scope))),
      );
    }
    Object.assign(given, { calls: 0, longestWaitMs: 0 });

    const begun = performance.now();
    const stopLoad = startLoad(interfaces, given, counters / 2);
    await sleep(1000);
    const migrating = command('migrate', '--json').then(({ stdout }) => sleep(2000, JSON.parse(stdout)));
    const report = await migrating.finally(stopLoad);

    const { calls, failures, repeats, skipped, longestWaitMs } = given;
    const lanes = [mint.status().lanes, (await (await fetch(`${url}/v1/status`)).json()).lanes];
    const perSecond = (calls * 1000) / (performance.now() - begun);
    return { report, calls, perSecond, failures, repeats, skipped, longestWaitMs, lanes };
  } finally {
    await Promise.all(opened.map((one) => one.close()));
    server.kill();
    await ended;
  }
}

/** Returns the function that ends it. Four calls in five go to a scope, which is picked at random. */
function startLoad(interfaces, given, scopes) {
  let isOver = false;
  const caller = async (next) => {
    for (let n = 0; !isOver; n++) {
      const key = ['issues', 'tickets', 'issues', 'tickets', ['invoices', 'orders', 'events'][n % 3]][n % 5];
      await given.call(next, key, KEYS[key].scoped && `t${Math.floor(Math.random() * scopes)}`);
      await sleep(THINK_MS);
    }
  };
  const callers = interfaces.flatMap((next) => Array.from({ length: CALLERS_EACH }, () => caller(next)));
  return () => {
    isOver = true;
    return Promise.all(callers);
  };
}

/** It tries only once. */
async function overHttp(url, key, scope) {
  const reply = await fetch(`${url}/v1/ids/${key}${scope ? `?scope=${scope}` : ''}`);
  const body = await reply.json();
  if (!reply.ok) throw new Error(body.detail);
  return body.ids[0];
}
