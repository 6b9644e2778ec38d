import { describe, expect, it } from 'vitest';
import { expectRising, failure, gate, Rig, sleep, span, times } from '../../harness/rig.js';

/** A server, and a client with no background whose requests go `through` a function. */
async function start(keys, through = (_path, send) => send()) {
  const rig = new Rig();
  await (await rig.open({ keys, background: false })).close();
  const { url, engine } = await rig.serve();
  const paths = [];
  const noting = (to, init) => {
    paths.push(new URL(to).pathname);
    return through(paths.at(-1), () => fetch(to, init));
  };
  return { rig, url, engine, paths, ids: rig.connect({ urls: url, background: false, fetch: noting }) };
}

describe('a client with background: false', () => {
  it('sends nothing between calls, and checks first after 5 s', async () => {
    const { ids, paths, engine } = await start({ k: { step: 10 } });
    expect(await ids.take('k', 9)).toEqual(span(1, 9));
    await engine.keys.advance('k', 500);

    await sleep(5100);
    expect(paths).toEqual(['/v1/watch', '/v1/ranges/k']);
    expect(await ids.next('k')).toBe('501');
    expect(paths.slice(2)).toEqual(['/v1/watch', '/v1/ranges/k']);
  });
});

describe('calls to a client with background: false', () => {
  it('share requests if they are made in one tick', async () => {
    const { ids, paths } = await start({ k: {}, flake: { kind: 'snowflake' } });
    expect(await Promise.all(times(100, () => ids.next('k')))).toEqual(span(1, 100));
    expect(new Set(await Promise.all(times(100, () => ids.next('flake')))).size).toBe(100);
    expect(paths).toEqual(['/v1/watch', '/v1/ranges/k', '/v1/watch', '/v1/ids/flake']);
  });

  it.each(['/v1/watch', '/v1/ranges/k', '/v1/ids/strict'])(
    'never wait for an earlier call that hangs in %s',
    async (path) => {
      const hung = gate();
      let armed = true;
      const hangOnce = (to, send) => {
        if (to !== path || !armed) return send();
        armed = false;
        hung.open();
        return new Promise(() => {});
      };
      const { ids } = await start({ k: {}, strict: { strict: true } }, hangOnce);
      const key = path.endsWith('strict') ? 'strict' : 'k';

      ids.next(key).catch(() => {});
      await hung.opened;
      expect(await ids.next(key)).toBe('1');
    },
  );

  it('get different IDs when a proxy gives both the same reply', async () => {
    const both = gate();
    let [reply, asked] = [undefined, 0];
    const coalescing = async (path, send) => {
      if (path !== '/v1/ranges/k' || ++asked > 2) return send();
      reply ??= send().then((response) => response.text());
      if (asked === 2) both.open();
      await both.opened;
      return new Response(await reply);
    };
    const { ids } = await start({ k: { step: 10 } }, coalescing);

    const first = ids.take('k', 6);
    await expect.poll(() => asked).toBe(1);
    const taken = (await Promise.all([first, ids.take('k', 6)])).flat();
    expect(new Set(taken).size).toBe(12);
  });

  it('get rising IDs when one reply overtakes another', async () => {
    const [answered, late] = [gate(), gate()];
    let ranges = 0;
    const delayFirst = async (path, send) => {
      const response = await send();
      if (path === '/v1/ranges/k' && ++ranges === 1) await Promise.all([answered.open(), late.opened]);
      return response;
    };
    const { ids } = await start({ k: { step: 10 } }, delayFirst);

    const first = ids.next('k');
    await answered.opened;
    const second = await ids.next('k');
    late.open();
    expectRising([second, await first, ...(await ids.take('k', 30))]);
  });

  it('get nothing from tryNext once the range is used, and start no request', async () => {
    const { ids, paths } = await start({ k: { step: 3 } });
    const generator = await ids.generator('k', { as: 'number' });
    expect(times(4, () => generator.tryNext())).toEqual([1, 2, 3, undefined]);
    await failure(() => generator.nextSync(), 'STORE_UNAVAILABLE', 'background: false');
    await failure(ids.generator('k', { hold: 2 }), 'INVALID_ARGUMENT', 'background: false');
    await sleep(20);
    expect(paths).toHaveLength(2);
  });
});

describe("a client's hold", () => {
  it('covers statement after statement of a sequence, and is refused for a key that is fetched', async () => {
    const { rig, url } = await start({ k: {}, flake: { kind: 'snowflake' }, scoped: { scoped: true } });
    let inFlight = 0;
    const counting = async (to, init) => {
      inFlight++;
      const response = await fetch(to, init);
      const text = await response.text();
      setImmediate(() => inFlight--);
      return new Response(text, response);
    };
    const ids = rig.connect({ urls: url, fetch: counting });

    const orders = await ids.generator('k', { hold: 5000 });
    const taken = [];
    for (let statement = 0; statement < 5; statement++) {
      taken.push(...times(5000, () => orders.nextSync()));
      await sleep(1);
      await expect.poll(() => inFlight).toBe(0);
    }
    expectRising(taken);

    await failure(ids.generator('flake', { hold: 5 }), 'INVALID_ARGUMENT', 'is a snowflake');
    await failure(ids.generator('scoped', { hold: 5, scope: 'a' }), 'INVALID_ARGUMENT', 'is fetched for each call');
    const scoped = await ids.generator('scoped', { scope: 'a' });
    await failure(() => scoped.nextSync(), 'STORE_UNAVAILABLE', 'Use await next()');
  });
});
