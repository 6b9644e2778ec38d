// Throw-away ZooKeeper servers. Nothing here needs vitest.
import { existsSync, rmSync, writeFileSync } from 'node:fs';
import { connect } from 'node:net';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { findProgram, freePort, Server } from './servers.js';

const ELECTION_TIMEOUT_MS = 100_000;
const jar = (name) => [`/usr/share/java/${name}.jar`].find(existsSync);

/** For `describeWith`. */
export const zookeeperPrograms = { java: findProgram('java'), zookeeper: jar('zookeeper'), slf4j: jar('slf4j-nop') };

/** 'standalone', 'leader' or 'follower'; undefined while the server is down, frozen or not serving. */
async function mode(port) {
  const socket = connect(port, '127.0.0.1').setTimeout(2000, () => socket.destroy());
  socket.write('srvr');
  const reply = await socket.toArray().catch(() => []);
  return /^Mode: (\w+)/m.exec(reply.join(''))?.[1];
}

/**
 * One server, or an ensemble of `size`, with `settings` added to zoo.cfg. Each of `servers` is a `Server` (kill,
 * freeze, thaw, restart) with its client `port`. A restart resolves once the server serves, which takes a quorum.
 *
 *     const zookeeper = await startZooKeeper({ size: 3 });
 *     await (await zookeeper.leader()).kill();
 */
export async function startZooKeeper({ size = 1, settings = {} } = {}) {
  const servers = [];
  const members = {};
  for (let id = 1; id <= size; id++) {
    servers.push(Object.assign(new Server(), { port: await freePort() }));
    if (size > 1) members[`server.${id}`] = `127.0.0.1:${await freePort()}:${await freePort()}`;
  }
  await Promise.all(
    servers.map((server, index) => {
      const config = {
        tickTime: 200,
        initLimit: 100,
        // Long enough that a loaded machine holds no election of its own.
        syncLimit: 25,
        dataDir: server.folder,
        clientPort: server.port,
        clientPortAddress: '127.0.0.1',
        maxClientCnxns: 0,
        maxSessionTimeout: 60_000,
        preAllocSize: 1024,
        'admin.enableServer': false,
        '4lw.commands.whitelist': 'srvr',
        ...members,
        ...settings,
      };
      const lines = Object.entries(config).map(([name, value]) => `${name}=${value}\n`);
      writeFileSync(join(server.folder, 'zoo.cfg'), lines.join(''));
      writeFileSync(join(server.folder, 'myid'), `${index + 1}`);
      const { java, zookeeper, slf4j } = zookeeperPrograms;
      const jvm = ['-Xmx256m', '-XX:+UseSerialGC', '-XX:TieredStopAtLevel=1', '-XX:-UsePerfData'];
      const main = ['-cp', `${zookeeper}:${slf4j}`, 'org.apache.zookeeper.server.quorum.QuorumPeerMain', 'zoo.cfg'];
      return server.start(java, [...jvm, ...main], { ready: async () => (await mode(server.port)) !== undefined });
    }),
  );

  const hosts = servers.map(({ port }) => `127.0.0.1:${port}`).join();
  let roots = 0;
  return {
    servers,
    hosts,
    /** The URL of a root that no other call gives. */
    newUrl: () => `zookeeper://${hosts}/test/root-${++roots}`,
    /** The leader, or the single server, once there is one. */
    async leader() {
      for (const begun = performance.now(); performance.now() - begun < ELECTION_TIMEOUT_MS; await sleep(50)) {
        const modes = await Promise.all(servers.map(({ port }) => mode(port)));
        const leader = servers.find((_, index) => ['leader', 'standalone'].includes(modes[index]));
        if (leader) return leader;
      }
      throw new Error('ZooKeeper elected no leader.');
    },
    /** Restarts every server with no data. */
    async wipe() {
      await Promise.all(servers.map((server) => server.kill()));
      for (const { folder } of servers) rmSync(join(folder, 'version-2'), { recursive: true });
      await Promise.all(servers.map((server) => server.restart()));
    },
    stop: () => Promise.all(servers.map((server) => server.stop())),
  };
}
