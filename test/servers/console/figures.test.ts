import { expect, it } from 'vitest';
import { describeInChromium, holdBack, openConsole, textOf } from './browser.js';
import { load, manyKeys, repeat, serve } from './service.js';

describeInChromium("the console's figures", () => {
  it('leave a healthy strict key out of the shortest runway', async () => {
    const service = await serve({ keys: { orders: {}, bills: { strict: true } } });
    load(service, 'bills');
    const { card } = await openConsole(service.url);
    await textOf(card('Summary')).toMatch(/IDs a second [1-9]\S* Shortest runway – /);
    load(service, 'orders');
    await textOf(card('Summary')).toMatch(/Shortest runway \d+ \w+ orders /);
  });

  it('average a rate that comes in bursts', async () => {
    const { url, engine } = await serve({ keys: ['orders'] });
    const { page, card } = await openConsole(url, { before: (page) => page.clock.install() });
    await card('Summary').waitFor();
    // A minute's pause makes the page forget the answers that came in real time.
    await page.clock.pauseAt(Date.now() + 120_000);

    const rates = [];
    for (let second = 0; second < 16; second++) {
      if (second % 2 === 0) await engine.take('orders', 100);
      const [request] = await Promise.all([page.waitForRequest('**/console/status'), page.clock.runFor(1000)]);
      await (await request.response()).finished();
      rates.push(Number.parseFloat(await card('Summary').getByRole('definition').first().innerText()));
    }
    expect(rates.slice(-4)).toEqual([50, 50, 50, 50]);
  });

  it('give an advanced key the same headroom in the chart and the list', async () => {
    const { url, engine } = await serve({ keys: { tickets: { max: 1_000_000 } } });
    const { card, button } = await openConsole(url);
    await button('headroom').click();
    await textOf(card('Share of each key that is left')).toMatch(/tickets (99|100)/);
    await engine.keys.advance('tickets', 950_000);
    await textOf(card('Share of each key that is left')).toContain('tickets 5%');
    await textOf(card('Keys')).toMatch(/tickets sequence danger .* 5%/);
  });

  it("show a pattern's own max, and do not take one full counter for the key", async () => {
    const { url, engine } = await serve({ keys: { seats: { kind: 'template', pattern: '{hall}-{seq:3}' } } });
    await engine.keys.advance('seats', 999, { params: { hall: 'A' } });
    const { card, button } = await openConsole(url);
    await textOf(card('Keys')).toContain('0% of its fullest counter');
    await textOf(card('Findings')).toContain(
      'warning A counter of key "seats" has used 100% of its values. A new key can give',
    );
    await button('seats').click();
    await textOf(card('Use a key')).toContain('Max 999, by the pattern Highest ever reserved 999');
  });

  it('show how far a key is reserved after a mint, with no new list', async () => {
    const { url } = await serve({ keys: { bills: { strict: true } } });
    const { page, card, button, fill } = await openConsole(url);
    await button('bills').click();
    await holdBack(page, '**/console/keys');
    await fill({ Count: '7' });
    await button('Mint').click();
    await textOf(card('Use a key')).toContain('Reserved up to 7 ');
  });

  it("judge a node by the store's clock, whatever the browser's says", async () => {
    const { url } = await serve({ keys: { events: { kind: 'snowflake', runwaySeconds: 10 } } });
    const { card } = await openConsole(url, { before: (page) => page.clock.setSystemTime(Date.now() + 180_000) });
    await textOf(card('Nodes')).toMatch(/Node 0 held \S+ [+-]?\d+ ms \d+ s ago/);
  });

  it("keep a key's colour as others enter the chart", async () => {
    const { url, engine } = await serve({ keys: ['orders'] });
    const { card } = await openConsole(url);
    const legend = card('IDs a second').getByRole('listitem');
    const colours = () => legend.locator('i').evaluateAll((dots) => dots.map((dot) => dot.style.background));
    repeat(() => engine.take('orders', 50), 50);
    await expect.poll(colours).toHaveLength(1);
    const [colour] = await colours();

    for (const name of Object.keys(manyKeys(2, 'a'))) await engine.keys.create(name).then(() => engine.next(name));
    await expect
      .poll(() => legend.allInnerTexts())
      .toEqual(['a0', 'a1', 'orders'].map((name) => expect.stringContaining(name)));
    expect((await colours())[2]).toBe(colour);
    expect(new Set(await colours()).size).toBe(3);
  });
});
