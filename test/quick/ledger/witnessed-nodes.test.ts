import { expect, it } from 'vitest';
import { cuttable, world } from '../../harness/world.js';

const options = { store: 'a', witness: 'w:', keys: { flake: { kind: 'snowflake' } } };
const timeOf = async (mint) => (await mint.decode('flake', await mint.next('flake'))).time.getTime();

it('passes over a held number that its home has forgotten', async () => {
  const { open, backUp } = world();
  await (await open({ store: 'a', witness: 'w:' })).keys.create('flake', options.keys.flake);
  const restore = backUp('a');
  const cut = cuttable();
  const holder = await open(options, cut);
  cut.cut = true;
  restore();

  const next = await open(options);
  expect([holder.status().node, next.status().node]).toEqual([0, 1]);
});

it("starts a fixed number at the witness's horizon", async () => {
  const { open, edit, record } = world();
  await (await open(options)).close();
  const horizonMs = Date.now() + 3_600_000;
  edit('w:', 'horizons.1', '0', (stored) => ({ ...stored, horizonMs }));

  expect(await timeOf(await open({ ...options, node: 0 }))).toBeGreaterThanOrEqual(horizonMs);
  expect(record('a', 'nodes.1', '0').horizonMs).toBeGreaterThan(horizonMs);
});

it('does not stretch a window over the time of a successor whom only the witness remembers', async () => {
  const { open, backUp, record } = world();
  const cut = cuttable();
  const paused = await open(options, cut);
  cut.cut = true;
  const restore = backUp('a');
  await open({ ...options, node: 0 });
  const { claim } = record('w:', 'horizons.1', '0');
  restore();

  cut.cut = false;
  await expect.poll(() => paused.status().node).toBe(1);
  expect(record('w:', 'horizons.1', '0').claim).toBe(claim);
});

it("does not take another's record for its own when healing has given it the same version", async () => {
  const { open, data, record } = world();
  const cut = cuttable();
  const paused = await open(options, cut);
  cut.cut = true;
  const horizonMs = Date.now() + 3_600_000;
  for (const [name, section] of [
    ['a', 'nodes.1'],
    ['w:', 'horizons.1'],
  ]) {
    data(name).sections.get(section).get('0').body = JSON.stringify({
      ...record(name, section, '0'),
      claim: 'another',
      horizonMs,
    });
  }

  cut.cut = false;
  await expect.poll(() => paused.status().node).toBe(1);
  expect([record('a', 'nodes.1', '0'), record('w:', 'horizons.1', '0')]).toMatchObject([{ horizonMs }, { horizonMs }]);
});

it("takes a healing write for no sign that a fixed number's holder is alive", async () => {
  const { open, edit } = world();
  const cut = cuttable();
  await open(options, cut);
  cut.cut = true;

  const healing = ({ database, method, args }, run) => {
    if (database === 'a' && method === 'get' && args[0] === 'nodes.1' && !healing.done) {
      healing.done = true;
      edit('w:', 'horizons.1', '0', (stored) => ({ ...stored, holder: null, claim: '' }));
    }
    return run();
  };
  expect((await open({ ...options, node: 0 }, healing)).status().node).toBe(0);
});

it.each(['a', 'w:'])('keeps its number, and reports the loss, when %s forgets it', async (name) => {
  const { open, backUp, record } = world();
  await open({ store: 'a', witness: 'w:' }).then((mint) => mint.keys.create('flake', options.keys.flake));
  const restore = backUp(name);
  const mint = await open(options);
  restore();

  await expect.poll(() => mint.status().losses).toContainEqual({ store: name, count: 1 });
  await expect.poll(() => record(name, name === 'a' ? 'nodes.1' : 'horizons.1', '0')?.holder).toBeTruthy();
  expect(mint.status()).toMatchObject({ node: 0, lanes: [{ state: 'up' }] });
});

it('is fenced if both forget its number', async () => {
  const { open, backUp } = world();
  await open({ store: 'a', witness: 'w:' }).then((mint) => mint.keys.create('flake', options.keys.flake));
  const restores = [backUp('a'), backUp('w:')];
  const mint = await open(options);
  for (const restore of restores) restore();
  await expect.poll(() => mint.status().lanes[0].state).toBe('fenced');
});

it('gives its number back to both', async () => {
  const { open, record } = world();
  const mint = await open(options);
  const lastMs = await timeOf(mint);
  await mint.close();

  expect(record('w:', 'horizons.1', '0')).toEqual(record('a', 'nodes.1', '0'));
  expect(record('a', 'nodes.1', '0')).toMatchObject({ holder: null, horizonMs: lastMs + 1 });
});

it("lowers neither if the witness holds another's claim", async () => {
  const { open, edit, record } = world();
  const mint = await open(options);
  const { horizonMs } = record('a', 'nodes.1', '0');
  edit('w:', 'horizons.1', '0', (stored) => ({ ...stored, claim: 'another', horizonMs: horizonMs + 60_000 }));
  await mint.close();

  expect(record('w:', 'horizons.1', '0').horizonMs).toBe(horizonMs + 60_000);
  expect(record('a', 'nodes.1', '0').horizonMs).toBeGreaterThanOrEqual(horizonMs);
});
