// A replica set of three, with proxies between its members and before its clients. Nothing here needs vitest.
import { setTimeout as sleep } from 'node:timers/promises';
import { startMongod } from './mongodb.js';
import { startProxy } from './proxy.js';

const ELECTION_LIMIT_MS = 100_000;
const host = ({ port }) => `127.0.0.1:${port}`;

/**
 * A running store as `STORES` gives one, whose `server` is all members at once. Each of `failovers` takes the primary
 * away, has another elected, and gives the function that mends the set. With `direct`, the members reach each other
 * through no proxy, and none can be cut off.
 */
export async function startMongoSet({ direct = false } = {}) {
  // Uncompressed, so that a proxy can tell who sends a heartbeat.
  const args = ['--replSet', 'rs0', '--networkMessageCompressors', 'disabled'];
  const members = await Promise.all([0, 1, 2].map(() => startMongod(args)));
  for (const member of members) member.door = direct ? member : await startProxy(member.port);
  const all = (work) => Promise.all(members.map(work));

  /** Elections are called for, so that no test waits for one, and a busy machine holds none of its own. */
  async function elect(among = members) {
    for (let turn = 0, begun = performance.now(); performance.now() - begun < ELECTION_LIMIT_MS; turn++) {
      const states = await Promise.all(among.map((member) => member.command({ hello: 1 })));
      const primary = among.find((_, i) => states[i].isWritablePrimary);
      if (primary) return primary;

      const isUnderWay = states.some(({ primary, me }) => primary === me);
      if (!isUnderWay) await among[turn % among.length].command({ replSetStepUp: 1 }).catch(() => {});
      await sleep(100);
    }
    throw new Error('MongoDB elected no primary.');
  }

  /** Until every member holds a new write, the set could not stand another fault. */
  async function settle() {
    for (const begun = performance.now(); ; await sleep(100)) {
      try {
        const note = { appendOplogNote: 1, data: {}, writeConcern: { w: members.length, wtimeout: 2000 } };
        return await (await elect()).command(note);
      } catch (error) {
        if (performance.now() - begun > ELECTION_LIMIT_MS) throw error;
      }
    }
  }

  const failover = (begin, end) => async () => {
    const primary = await elect();
    const others = members.filter((member) => member !== primary);
    await begin(primary, others);
    await elect(others);
    return async () => {
      await end(primary);
      await settle();
    };
  };

  /** Clients with a link still reach it, and it takes itself for the primary until it hears otherwise. */
  function cutOff(primary, others) {
    primary.door.swallow();
    const isItsHeartbeat = (bytes) => bytes.includes('replSetHeartbeat') && bytes.includes(host(primary.door));
    for (const { door } of others) door.swallowFrom(isItsHeartbeat);
  }

  /** A proxy before each member, as one. Replies name these in place of the members, or a client would go past. */
  async function link(url) {
    const proxies = [];
    function rename(bytes) {
      for (const [i, { door }] of members.entries()) {
        // All ports have five digits.
        for (let at = bytes.indexOf(host(door)); at >= 0; at = bytes.indexOf(host(door), at + 1)) {
          bytes.write(host(proxies[i]), at);
        }
      }
    }
    for (const { port } of members) proxies.push(await startProxy(port, rename));

    const onEach = ['cut', 'delay', 'forget', 'heal', 'stop', 'swallow', 'cutAfterRequest', 'delayReply'].map(
      (name) => [name, (...given) => Promise.race(proxies.map((proxy) => proxy[name](...given)))],
    );
    return { ...Object.fromEntries(onEach), url: url.replace(hosts, proxies.map(host).join()) };
  }

  const server = {
    kill: () => all((member) => member.kill()),
    freeze: () => all((member) => member.freeze()),
    thaw: () => all((member) => member.thaw()),
    async restart() {
      await server.kill();
      await all((member) => member.restart());
      await settle();
    },
  };

  async function backUp() {
    const restores = await all((member) => member.snapshot('db'));
    return async () => {
      await server.kill();
      await Promise.all(restores.map((restore) => restore()));
      await settle();
    };
  }

  const hosts = members.map(({ door }) => host(door)).join();
  const config = {
    _id: 'rs0',
    members: members.map(({ door }, _id) => ({ _id, host: host(door) })),
    settings: { heartbeatIntervalMillis: 500, catchUpTimeoutMillis: 500, chainingAllowed: false },
  };
  await members[0].command({ replSetInitiate: config });
  await settle();

  let databases = 0;
  return {
    server,
    members,
    primary: elect,
    link,
    backUp,
    newUrl: async () => `mongodb://${hosts}/ids${++databases}?replicaSet=rs0`,
    failovers: {
      'primary killed': failover(
        (primary) => primary.kill(),
        (primary) => primary.restart(),
      ),
      'primary frozen': failover(
        (primary) => primary.freeze(),
        (primary) => primary.thaw(),
      ),
      'primary cut off': failover(cutOff, () => all(({ door }) => door.heal())),
    },
    stop: () => all((member) => Promise.all([member.stop(), direct || member.door.stop()])),
  };
}
