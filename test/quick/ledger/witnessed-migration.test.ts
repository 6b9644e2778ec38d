import { describe, expect, it } from 'vitest';
import { migrate } from '../../../src/engine/operations.js';
import { MemoryData } from '../../../src/stores/memory.js';
import { codeOf, dyingAt, world } from '../../harness/world.js';

const keys = { k: { step: 100, maxStep: 100 }, flake: { kind: 'snowflake' } };
const paired = { store: 'a', witness: 'w:', keys };
const refusal = (code, text) => ({ code, message: expect.stringContaining(text) });

/** Mints, and closes. Returns the highest ID. */
async function use({ open }, options) {
  const mint = await open(options);
  const ids = await mint.take('k', 1000, { as: 'number' });
  await mint.close();
  return { lowest: ids[0], highest: ids.at(-1) };
}

describe('a configuration', () => {
  it.each([
    ['leaves the witness out', { store: 'a' }, 'has 1 database(s) with tables: 1 (a witness)'],
    ['names an empty witness', { store: 'a', witness: 'new:' }, 'new: is empty'],
    ['names an empty store', { store: 'new', witness: 'w:' }, 'for --lost'],
    ["names another cluster's witness", { store: 'a', witness: 'w2:' }, 'another cluster'],
    ['swaps the two', { store: 'w:', witness: 'a#:' }, 'and so '],
    ['makes them peers', { store: ['a', 'w:'], witness: 'peers' }, 'witness: peers'],
  ])('is refused if it %s', async (_, options, text) => {
    const here = world();
    await use(here, paired);
    await use(here, { store: 'a2', witness: 'w2:', keys });
    await expect(here.open(options)).rejects.toMatchObject(refusal('STORE_MISMATCH', text));
    expect(here.data('new').sections.size + here.data('new:').sections.size).toBe(0);
  });

  it('is refused if it adds a witness to a cluster that has none', async () => {
    const here = world();
    await use(here, { store: 'a', keys });
    await expect(here.open(paired)).rejects.toMatchObject(refusal('STORE_MISMATCH', 'idmint migrate'));
  });

  it.each([
    [{ store: 'a', witness: 'peers' }, 'INVALID_CONFIG', 'two databases'],
    [{ store: 'a', witness: 'peer' }, 'INVALID_CONFIG', 'give one URL'],
    [{ store: 'a', witness: ['w:', 'x:'] }, 'INVALID_CONFIG', 'give one URL'],
    [{ store: 'a', witness: '' }, 'INVALID_CONFIG', 'give one URL'],
    [{ store: 'a', witness: 'memory:' }, 'INVALID_CONFIG', 'forgets'],
    [{ store: 'a', witness: 'a#:' }, 'STORE_MISMATCH', 'the same database'],
  ])('is refused as %j', async (options, code, text) => {
    await expect(world().open(options)).rejects.toMatchObject(refusal(code, text));
  });
});

describe('a migration', () => {
  it('adds, changes and removes a witness, and stops those who lack its address', async () => {
    const here = world();
    let options = { store: ['a', 'b'], keys };
    let { highest } = await use(here, options);

    for (const witness of ['w:', 'x:', 'peers', 'none']) {
      const running = await here.open({ ...options, keys: { ...keys, strict: { strict: true } } });
      await migrate(options, { witness }, undefined, here.platform());
      const outcome = witness.includes(':') ? 'STORE_MOVED' : 'ok';
      expect(await codeOf(running.next('strict'))).toBe(outcome);
      expect(await codeOf(here.open({ ...options, keys: [] }))).toBe(outcome);
      await running.close();

      options = { ...options, witness };
      const next = await use(here, options);
      expect(next.lowest).toBeGreaterThan(highest);
      highest = next.highest;
    }
  });

  it('can swap a database and its witness', async () => {
    const here = world();
    const { highest } = await use(here, paired);
    const swapped = { store: 'w:', witness: 'a#:' };
    await migrate(paired, swapped, undefined, here.platform());

    expect((await use(here, swapped)).lowest).toBe(highest + 1);
    expect((await here.open(paired)).status().lanes).toMatchObject([{ store: 'w:', witness: 'a' }]);
  });

  it('tells the old configuration of a move in which the witness got the lanes', async () => {
    const here = world();
    await use(here, paired);
    await migrate(paired, { store: 'w:', witness: 'x:' }, undefined, here.platform());
    here.down.add('a');
    expect(await codeOf(here.open(paired))).toBe('STORE_MOVED');
  });

  it.each(['a', 'w:'])('copies the higher of the pair, horizons included, when %s is behind', async (name) => {
    const here = world();
    await (await here.open({ store: 'a', witness: 'w:' })).close();
    const restore = here.backUp(name);
    const { highest } = await use(here, paired);
    const { horizonMs } = here.record('a', 'nodes.1', '0');
    restore();

    await migrate(paired, { store: 'b', witness: 'x:' }, undefined, here.platform());
    expect(here.record('b', 'nodes.2', '0')).toMatchObject({ horizonMs });
    expect(here.record('x:', 'horizons.2', '0')).toMatchObject({ horizonMs });
    expect((await use(here, { store: 'b', witness: 'x:' })).lowest).toBe(highest + 1);
  });

  it('can be cut short at any write, and run again', async () => {
    for (let writes = 0, done = false; !done; writes++) {
      const here = world();
      const { highest } = await use(here, paired);
      const dying = dyingAt(writes);
      await codeOf(migrate(paired, { witness: 'x:' }, undefined, here.platform(dying)));
      done = !dying.died;

      await migrate(paired, { witness: 'x:' }, undefined, here.platform());
      expect((await use(here, { store: 'a', witness: 'x:' })).lowest).toBe(highest + 1);
    }
  });

  it('opens no target if one loses its stamp while it is being filled', async () => {
    const here = world();
    const { highest } = await use(here, paired);
    const to = { store: 'b', witness: 'x:' };
    const losing = ({ database, method }, run) => {
      if (database === 'x:' && method === 'reserve') here.data('x:').sections.get('cluster').delete('stamp.2');
      return run();
    };

    await expect(migrate(paired, to, undefined, here.platform(losing))).rejects.toThrow('x:');
    expect(here.record('b', 'cluster', 'stamp.2').state).toBe('pending');
    expect(await migrate(paired, to, undefined, here.platform())).toMatchObject({ keys: 2, counters: 1 });
    expect((await use(here, to)).lowest).toBe(highest + 1);
  });

  it('needs no repair if one source loses its seal', async () => {
    const here = world();
    const running = await here.open({ ...paired, keys: { strict: { strict: true } } });
    const restore = here.backUp('a');
    await migrate(paired, { store: 'b', witness: 'x:' }, undefined, here.platform());
    expect(await codeOf(running.next('strict'))).toBe('STORE_MOVED');
    await expect.poll(() => running.status().lanes[0].state).toBe('moved');
    restore();

    expect(await codeOf(here.open(paired))).toBe('STORE_MOVED');
    await migrate(paired, { store: 'b', witness: 'x:' }, undefined, here.platform());
    expect(here.record('a', 'cluster', 'stamp.1')).toMatchObject({ state: 'moved' });
  });

  it('leaves an older backup sealed by the first process that finds it, and --lost goes on from there', async () => {
    const here = world();
    const alone = { store: 'a', keys };
    await use(here, alone);
    const restore = here.backUp('a');
    await migrate(alone, { witness: 'w:' }, undefined, here.platform());
    const { highest } = await use(here, paired);
    restore();

    await expect(here.open(paired)).rejects.toMatchObject(refusal('STORE_MISMATCH', '--lost'));
    expect(await codeOf(here.open(alone))).toBe('STORE_MOVED');
    await migrate(paired, { lost: ['a'] }, undefined, here.platform());
    expect((await use(here, paired)).lowest).toBe(highest + 1);
  });
});

describe('a migration from the survivor of a pair', () => {
  it.each([
    ['a', { store: 'b', witness: 'w:' }],
    ['a', { store: 'w:', witness: 'none' }],
    ['w:', { store: 'a', witness: 'x:' }],
  ])('goes on without %s to %j, and the lost one grants nothing if it returns', async (lost, to) => {
    const here = world();
    const { highest } = await use(here, paired);
    here.down.add(lost);
    await migrate(paired, { ...to, lost: [lost] }, undefined, here.platform());
    expect((await use(here, to)).lowest).toBe(highest + 1);

    here.down.clear();
    const stores = await here.open(paired).then(
      (mint) =>
        mint
          .status()
          .lanes.map(({ store }) => store)
          .join(),
      (error) => error.code,
    );
    expect(stores).toMatch(to.store === 'w:' ? /^w:$/ : /STORE_MOVED|STORE_MISMATCH/);
  });

  it.each([
    ['a', { store: 'b', witness: 'w:' }, 'w:'],
    ['w:', { store: 'a', witness: 'x:' }, 'a'],
  ])('replaces %s only once, wherever it is cut short and run again', async (lost, to, survivor) => {
    for (let writes = 0, done = false; !done; writes++) {
      const here = world();
      const move = (platform) => migrate(paired, { ...to, lost: [lost] }, undefined, platform);
      let { highest } = await use(here, paired);
      here.down.add(lost);
      const dying = dyingAt(writes);
      await codeOf(move(here.platform(dying)));
      done = !dying.died;

      // From here on the survivor is one of a whole pair, and may lose commits.
      if (here.record(survivor, 'cluster', 'stamp.2')?.state === 'open') {
        const restore = here.backUp(survivor);
        ({ highest } = await use(here, to));
        restore();
      }
      expect(await move(here.platform())).toMatchObject({ generation: 2 });
      expect((await use(here, to)).lowest).toBeGreaterThan(highest);
    }
  });

  it('refuses the old configuration for another move, once the lost one is replaced', async () => {
    const here = world();
    await use(here, paired);
    here.down.add('a');
    await migrate(paired, { store: 'b', lost: ['a'] }, undefined, here.platform());
    await expect(
      migrate(paired, { store: 'b', tables: 2, lost: ['a'] }, undefined, here.platform()),
    ).rejects.toMatchObject(refusal('INVALID_ARGUMENT', "b has already taken the lost one's place"));
  });

  it('refuses to go on from a database that is a generation behind the one named as lost', async () => {
    const here = world();
    await use(here, paired);
    const restore = here.backUp('a');
    await migrate(paired, { witness: 'x:' }, undefined, here.platform());
    restore();

    const move = { witness: 'y:', lost: ['x:'] };
    await expect(migrate({ store: 'a', witness: 'x:' }, move, undefined, here.platform())).rejects.toThrow(
      'x: answers',
    );
  });

  it('fills a database that was emptied', async () => {
    const here = world();
    const { highest } = await use(here, paired);
    Object.assign(here.data('a'), new MemoryData());
    await expect(migrate(paired, { tables: 2 }, undefined, here.platform())).rejects.toThrow('--lost');
    await migrate(paired, { lost: ['a'] }, undefined, here.platform());
    expect((await use(here, paired)).lowest).toBe(highest + 1);
  });

  it.each([
    ['a database that answers', paired, [], ['a'], 'a answers'],
    ['both of a pair', paired, ['a', 'w:'], ['a', 'w:'], 'neither'],
    ['two of three peers', { store: ['a', 'b', 'c'], witness: 'peers', keys }, ['a', 'b'], ['a', 'b'], 'neither'],
    ['a database with no witness', { store: ['a', 'b'], keys }, ['a'], ['a'], 'neither'],
    ['a URL that is not configured', paired, [], ['z'], 'one of a, w:'],
  ])('refuses %s, and seals nothing', async (_, options, down, lost, text) => {
    const here = world();
    await use(here, options);
    for (const name of down) here.down.add(name);
    const move = { store: 'new', witness: 'none', lost };
    await expect(migrate(options, move, undefined, here.platform())).rejects.toMatchObject(
      refusal('INVALID_ARGUMENT', text),
    );

    here.down.clear();
    await use(here, options);
  });
});
