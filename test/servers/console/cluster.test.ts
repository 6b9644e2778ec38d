import { afterAll, beforeAll, expect, it, onTestFinished } from 'vitest';
import { tempFolder } from '../../harness/folders.js';
import { describeWith } from '../../harness/needs.js';
import { postgresPrograms, startPostgres } from '../../harness/postgres.js';
import { startProxy } from '../../harness/proxy.js';
import { call } from '../../harness/service.js';
import { serve as serveProcess } from '../../harness/serving.js';
import { nginx, startNginx } from '../service/nginx.js';
import { describeInChromium, openConsole, textOf } from './browser.js';
import { repeat, serve, tokens } from './service.js';

const [{ token }] = tokens;

/** Each word that the header shows in that time. */
function statesDuring(page, ms) {
  return page.getByRole('status', { name: 'State' }).evaluate(async (state, ms) => {
    const seen = new Set([state.textContent]);
    new MutationObserver(() => seen.add(state.textContent)).observe(state, {
      subtree: true,
      childList: true,
      characterData: true,
    });
    await new Promise((resolve) => setTimeout(resolve, ms));
    return [...seen];
  }, ms);
}

describeInChromium('the console on PostgreSQL', () => {
  describeWith({ ...postgresPrograms, nginx }, 'and NGINX', () => {
    let postgres;
    beforeAll(async () => {
      postgres = await startPostgres();
    });
    afterAll(() => postgres?.stop());

    /** Servers of two workers each behind NGINX, and the console through it. */
    async function openCluster(count, expects, { configOf = () => ({}), settled = 'ready' } = {}) {
      const config = {
        store: await postgres.newDatabase(),
        keys: { orders: {} },
        server: { port: 0, workers: 2, tokens },
      };
      const servers = [];
      while (servers.length < count)
        servers.push(
          await serveProcess({ onTestFinished, expect }, tempFolder(), {
            config: { ...config, ...configOf(servers.length) },
          }),
        );
      const { url } = await startNginx(
        { onTestFinished },
        servers.map(({ port }) => port),
      );

      const opened = await openConsole(url, { expects: [401, ...expects] });
      await opened.fill({ Token: token });
      await opened.button('Continue').click();
      await textOf(opened.state).toBe(settled);
      return { ...opened, url, servers };
    }

    it('follows a key from health to exhaustion and back, whichever worker answers', async () => {
      const { url, page, state, card, button, dialog, field, fill } = await openCluster(2, []);
      const colour = () => page.getByRole('banner').evaluate((bar) => getComputedStyle(bar).backgroundColor);
      const colours = new Set([await colour()]);
      await button('New key').click();
      await fill({ Name: 'tickets', Max: '100' });
      await page.getByLabel('Strict').check();
      await button('Create').click();
      await button('Advance…').click();
      await dialog.getByLabel('Advance past').fill('80');
      await button('Advance').click();
      await button('Yes, advance').click();
      await textOf(state).toBe('needs attention');
      colours.add(await colour());

      await fill({ Count: '20' });
      await button('Mint').click();
      await textOf(field('Minted IDs')).toMatch(/^81 .* 100$/);
      for (let i = 0; i < 8; i++) await call(url, 'GET /v1/ids/tickets', { token });
      await textOf(card('Findings')).toContain('8 calls to key "tickets" failed with EXHAUSTED');
      await textOf(card('Findings')).toContain('has used 100%');
      await textOf(state).toBe('in trouble');
      expect(colours.add(await colour()).size).toBe(3);

      await button('Edit…').click();
      await fill({ Max: '1000' });
      await button('Save').click();
      await button('Yes, save').click();
      await textOf(card('Findings')).not.toContain('has used');
      await textOf(card('Keys')).toMatch(/tickets .* 90%/);
      await textOf(card('Nodes')).toMatch(/(Node \d held.*){4}/);
    });

    it('marks the figures of a hung or killed server as old, while another answers', async () => {
      const { page, state, card, field, servers } = await openCluster(2, [503]);
      const shownPort = Number((await field('Host').inputValue()).split(':').at(-1));
      const shown = servers.find(({ port }) => port === shownPort);
      const signalAll = (name) => [shown.pid, ...shown.workers()].map((pid) => process.kill(pid, name));
      async function expectOld() {
        await textOf(state).toBe('no answer');
        await textOf(card('Findings')).toMatch(new RegExp(`:${shownPort} has not answered.* choose another server`));
        await textOf(card('Lanes')).toContain('Lane 0 was up');
      }

      signalAll('SIGSTOP');
      await expectOld();
      signalAll('SIGCONT');
      await textOf(card('Lanes')).toContain('Lane 0 up');

      await shown.kill();
      await expectOld();
      await field('Host').selectOption({ index: 1 });
      await textOf(card('Lanes')).toContain('Lane 0 up');
      await textOf(page.getByRole('banner')).toMatch(/2 workers Forget token$/);
    });

    it('keeps a finding of one server in view, and names the server', async () => {
      const configOf = (place) => ({ keys: { orders: { step: 10 + place } } });
      const { page, card, servers } = await openCluster(2, [], { configOf, settled: 'needs attention' });
      expect(await statesDuring(page, 7000)).toEqual(['needs attention']);
      await textOf(card('Findings')).toMatch(new RegExp(`^warning On \\S+:${servers[1].port}: Key "orders" is stored`));
    });

    it('tells of one frozen worker, and goes on with the other', async () => {
      const { page, card, state, servers } = await openCluster(1, [503]);
      const [frozen] = servers[0].workers();
      process.kill(frozen, 'SIGSTOP');
      expect(await statesDuring(page, 9000)).not.toContain('no answer');
      await textOf(card('Findings')).toContain('Only 1 of the 2 workers');
      expect(servers[0].logs()).toContainEqual(
        expect.objectContaining({ worker: frozen, msg: 'worker does not answer' }),
      );

      process.kill(frozen, 'SIGCONT');
      await textOf(state).toBe('ready');
    });

    it("shows the database's own dangers, and no password", async () => {
      const store = await postgres.newDatabase();
      await postgres.query('ALTER SYSTEM SET fsync = off').then(() => postgres.query('SELECT pg_reload_conf()'));
      onTestFinished(() =>
        postgres.query('ALTER SYSTEM RESET fsync').then(() => postgres.query('SELECT pg_reload_conf()')),
      );
      await expect.poll(() => postgres.query('SHOW fsync')).toEqual([{ fsync: 'off' }]);

      const { page, card } = await openConsole((await serve({ store })).url);
      await textOf(card('Findings')).toMatch(/^danger postgres:\S+ fsync is off/);
      expect(await page.content()).not.toContain('secret');
    });

    it('names a database that is down, the nodes that it hides, and a key that runs dry', async () => {
      const proxies = [await startProxy(postgres.port), await startProxy(postgres.port)];
      const store = [];
      for (const proxy of proxies) {
        onTestFinished(proxy.stop);
        store.push((await postgres.newDatabase()).replace(`:${postgres.port}`, `:${proxy.port}`));
      }
      const keys = { events: { kind: 'snowflake' }, orders: { step: 10, maxStep: 10 } };
      const [{ url, engine }] = [await serve({ store, keys }), await serve({ store, keys })];
      const { card, state } = await openConsole(url, { expects: [503] });
      await textOf(card('Nodes')).toMatch(/Node 0 held.* Node 1 held/);

      proxies[1].cut();
      const label = `postgres://127.0.0.1:${proxies[1].port}/`;
      await textOf(card('Findings')).toMatch(
        new RegExp(`^danger Lane \\d is down. ${label}.* Check that it is running`),
      );
      await textOf(card('Nodes')).toContain(`Nodes may be missing here, as ${label}`);
      await textOf(card('Nodes')).toMatch(/Node \d unknown/);
      await textOf(card('Keys')).toContain(`Keys may be fuller than is shown, as ${label}`);
      await textOf(state).toBe('in trouble');

      proxies[0].cut();
      const stop = repeat(() => engine.take('orders', 10), 100);
      await textOf(card('Summary')).toContain('Shortest runway 0 s orders');
      stop();
      for (const proxy of proxies) proxy.heal();
      await textOf(state).toBe('ready');
      await textOf(card('Nodes')).not.toMatch(/unknown|missing/);
    });
  });
});
