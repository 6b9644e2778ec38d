import { describe, expect, it } from 'vitest';
import { failure, gate, outcome, Rig, span, times } from '../../harness/rig.js';
import { Traffic } from './traffic.js';

async function start(definition) {
  const rig = new Rig();
  const { url } = await rig.serve({ keys: { k: definition } });
  const traffic = new Traffic();
  const client = rig.connect({ urls: [url], fetch: traffic.fetch });
  await client.decode('k', '').catch(() => undefined);
  return { traffic, client };
}

describe('concurrent calls', () => {
  it('share one request for just the IDs that they want', async () => {
    const { traffic, client } = await start({ strict: true });
    const ids = await Promise.all([...times(1000, () => client.next('k')), client.take('k', 5, { as: 'bigint' })]);
    await client.next('k');
    expect(new Set(ids.flat().map(String)).size).toBe(1005);
    expect(traffic.counts('ids')).toEqual([1005, 1]);
  });

  it('that arrive during a request share the next one', async () => {
    const { traffic, client } = await start({ strict: true });
    const [sent, held] = [gate(), gate()];
    traffic.between = ({ route }, send) => (route === 'ids' ? (sent.open() ?? held.opened.then(() => send())) : send());
    const early = client.next('k');
    await sent.opened;
    const late = times(3, () => client.next('k'));
    held.open();
    expect(await Promise.all([early, ...late])).toEqual(span(1, 4));
    expect(traffic.counts('ids')).toEqual([1, 3]);
  });

  it('share only with those that have the same parameters, in any order', async () => {
    const { traffic, client } = await start({ kind: 'template', pattern: '{a}-{b}-{seq}' });
    const calls = [
      { a: 'x', b: 1 },
      { b: '1', a: 'x' },
      { a: 'X', b: 2 },
    ].map((params) => client.next('k', { params }));
    expect(await Promise.all(calls)).toEqual(['x-1-1', 'x-1-2', 'X-2-1']);
    expect(traffic.counts('ids')).toEqual([2, 1]);
  });

  it('never ask for more than a server gives at once', async () => {
    const { traffic, client } = await start({ strict: true });
    const lists = await Promise.all([client.take('k', 250_000), ...times(150, () => client.take('k', 1000))]);
    expect(new Set(lists.flat()).size).toBe(400_000);
    expect(Math.max(...traffic.counts('ids'))).toBe(100_000);
  });

  it('do not wait for a large one', async () => {
    const { traffic, client } = await start({ strict: true });
    const held = gate();
    traffic.between = ({ query }, send) => (query.count === '50000' ? held.opened.then(() => send()) : send());
    const large = client.take('k', 50_000);
    expect(await client.next('k')).toBe('1');
    held.open();
    expect((await large)[0]).toBe('2');
  });

  it('get all that is left of a key in few requests, however many must fail', async () => {
    // With a small step, the service would give one request only a hundredth of what is left.
    const { traffic, client } = await start({ kind: 'template', pattern: '{seq:3}', step: 1000 });
    const results = await Promise.all(times(3000, () => outcome(client.next('k'))));
    expect(results).toEqual([...span(1, 999).map((id) => id.padStart(3, '0')), ...times(2001, () => 'EXHAUSTED')]);
    expect(traffic.of('ids').length).toBeLessThan(40);
  });

  it('for keys not used before share one look-up for each thousand', async () => {
    const { traffic, client } = await start({});
    await Promise.all(times(2500, (i) => failure(client.next(`unknown${i % 1500}`), 'UNKNOWN_KEY')));
    expect(traffic.of('watch').filter(({ body }) => body.keys[0] !== 'k').length).toBeLessThanOrEqual(3);
  });
});

describe('a sequence key', () => {
  it('is minted in the process, with a few requests for a million IDs', async () => {
    const { traffic, client } = await start({});
    for (let i = 0; i < 1_000_000; i++) await client.next('k');
    expect(traffic.of('ids')).toEqual([]);
    expect(traffic.of('ranges').length).toBeLessThan(15);
  });
});
