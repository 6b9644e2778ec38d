// Finding a MongoDB server and logging in to it.
import dns from 'node:dns';
import { readFileSync, writeFileSync } from 'node:fs';
import { MongoClient } from 'mongodb';
import { afterAll, beforeAll, expect, it, onTestFinished, vi } from 'vitest';
import { openMint } from '../../../src/index.js';
import { makeCertificates, opensslPrograms } from '../../harness/certificates.js';
import { commandLine } from '../../harness/cli.js';
import { startDns } from '../../harness/dns.js';
import { eventually, PATIENT_MS } from '../../harness/lab.js';
import { mongoPrograms, startMongo, startMongod } from '../../harness/mongodb.js';
import { describeWith } from '../../harness/needs.js';
import { startProxy } from '../../harness/proxy.js';
import { freePort } from '../../harness/servers.js';
import { ask, at, expectRefusal, guard, open, stamp } from './server-suite.js';

describeWith({ ...mongoPrograms, ...opensslPrograms }, 'a MongoDB server with users and TLS', () => {
  let [files, server, root] = [];
  const urlOf = (login, database, more = '', port = server.port) =>
    `mongodb://${login}@127.0.0.1:${port}/${database}?directConnection=true&authSource=admin${more}`;
  const createUser = (createUser, pwd, role, db) => root.command({ createUser, pwd, roles: [{ role, db }] });

  beforeAll(async () => {
    files = makeCertificates();
    const file = (name) => `${files.folder}/${name}`;
    writeFileSync(file('server.pem'), `${readFileSync(file('server.crt'))}${readFileSync(file('server.key'))}`);
    writeFileSync(file('members.key'), 'sharedbymembers', { mode: 0o600 });
    const tls = ['--tlsMode', 'allowTLS', '--tlsCertificateKeyFile', file('server.pem'), '--tlsCAFile', file('ca.crt')];
    server = await startMongo({
      args: [...tls, '--tlsAllowConnectionsWithoutCertificates', '--keyFile', file('members.key')],
    });
    await server.command({ createUser: 'root', pwd: 'secret', roles: ['root'] });
    root = new MongoClient(urlOf('root:secret', 'admin')).db();
  });
  afterAll(async () => {
    await root?.client.close();
    await Promise.all([server?.stop(), files?.stop()]);
  });

  it("needs only the role readWrite, also to end a dead rival's transaction", async () => {
    await createUser('minter', 'p@ss/w:rd#?% é', 'readWrite', 'least');
    const login = `minter:${encodeURIComponent('p@ss/w:rd#?% é')}`;
    const store = await open(await stamp(urlOf(login, 'least')));
    expect(store.label).toBe(`mongodb://127.0.0.1:${server.port}/least`);
    expect(await store.diagnose()).toEqual([]);

    const proxy = await startProxy(server.port);
    onTestFinished(() => proxy.stop());
    const dead = await open(urlOf(login, 'least', '', proxy.port));
    const isHolding = proxy.forgetAfterRequest((bytes) => bytes.includes('$currentDate'));
    const lost = dead.reserve(at, ask(5), guard).catch(() => {});
    await isHolding;
    await Promise.all([dead.close(), lost]);
    expect(await store.reserve(at, ask(1), guard)).toEqual({ before: 10n, version: 2 });

    const scratch = await open(urlOf(login, 'least'), { scratch: 'a1' });
    await scratch.prepare(1);
    await scratch.erase();
  });

  it('refuses a wrong password or a missing right, with the way out', async () => {
    await createUser('reader', 'secret', 'read', 'kept');
    await expectRefusal(urlOf('reader:hunter2', 'kept'), /percent-encoded.*authSource/);
    await expectRefusal(urlOf('reader', 'kept'), /password/);
    await expectRefusal(urlOf('reader:secret', 'kept'), /not authorized on kept.*readWrite/);
    await expectRefusal(server.url('kept'), /authentication.*readWrite/);

    const store = await open((await stamp(urlOf('root:secret', 'kept'))).replace('root:', 'reader:'));
    const error = await store.put({ section: 's', name: 'a', body: 'hidden', version: 0 }).catch((error) => error);
    expect(error).toMatchObject({ code: 'INVALID_CONFIG', message: expect.not.stringContaining('hidden') });
  });

  it('asks the password function again once the password has changed', async () => {
    await createUser('rotated', 'first', 'readWrite', 'turns');
    const proxy = await startProxy(server.port);
    onTestFinished(() => proxy.stop());
    const password = vi.fn(async () => 'first');
    const store = { url: urlOf('rotated', 'turns', '', proxy.port), password };
    const mint = await openMint({ store, initialize: true, keys: { n: { strict: true } }, timeoutMs: PATIENT_MS });
    onTestFinished(() => mint.close());
    expect(await mint.next('n')).toBe('1');

    await root.command({ updateUser: 'rotated', pwd: 'second' });
    password.mockResolvedValue('second');
    proxy.cut();
    proxy.heal();
    expect(await mint.next('n')).toBe('2');
  });

  it('checks the certificate', async () => {
    const withCa = (name) => urlOf('root:secret', 'tls', `&tls=true&tlsCAFile=${files.folder}/${name}.crt`);
    await stamp(withCa('ca'));
    await expectRefusal(withCa('other'), /certificate.*TLS options/);
    await expectRefusal(withCa('absent'), /absent.crt.*TLS options/);
    await expectRefusal(withCa('ca').replace('127.0.0.1', 'localhost'), /TLS options/);
  });

  it('follows a URL as Atlas prints it, with TLS and the options in its TXT record', async () => {
    const names = await startDns({
      host: 'db.c0.ids.test',
      port: server.port,
      text: 'authSource=admin&replicaSet=rs0',
    });
    const servers = dns.getServers();
    dns.setServers([names.address]);
    const { lookup } = dns;
    const resolving = vi.spyOn(dns, 'lookup').mockImplementation((_, ...rest) => lookup('127.0.0.1', ...rest));
    onTestFinished(() => {
      resolving.mockRestore();
      dns.setServers(servers);
      names.stop();
    });

    const url = 'mongodb+srv://root:secret@c0.ids.test/?retryWrites=true&w=majority&appName=Cluster0';
    await expectRefusal(url, /certificate/);
    await stamp(`${url}&tlsCAFile=${files.folder}/ca.crt&tlsAllowInvalidHostnames=true`);
    expect(await root.client.db('idmint').collection('idmint_counters_0').countDocuments()).toBe(1);
  });
});

describeWith(mongoPrograms, 'a MongoDB server that is not ready for idmint', () => {
  it('says how to make a replica set of a standalone one', async () => {
    const server = await startMongod();
    onTestFinished(() => server.stop());
    for (const options of ['', '?replicaSet=rs0', '?directConnection=true']) {
      await expectRefusal(`mongodb://127.0.0.1:${server.port}/ids${options}`, /--replSet rs0.*rs\.initiate\(\)/);
    }

    const { stderr } = await commandLine().run(['init', '--store', `mongodb://127.0.0.1:${server.port}/ids`]);
    expect(stderr.match(/^\w+(?=:.*rs\.initiate)/gm)).toEqual(['warning', 'INVALID_CONFIG']);
  });

  it('advises directConnection when a set names its member by an address that leads nowhere', async () => {
    const server = await startMongo();
    // Of one length, so that a reply keeps its form.
    const [own, dead] = [server.port, await freePort()].map((port) => `127.0.0.1:${port}`);
    const proxy = await startProxy(server.port, (bytes) => {
      while (bytes.includes(own)) bytes.write(dead, bytes.indexOf(own));
    });
    onTestFinished(() => Promise.all([proxy.stop(), server.stop()]));

    const url = `mongodb://localhost:${proxy.port}/ids`;
    await expect((await open(url)).prepare(1)).rejects.toThrow(/ECONNREFUSED.*directConnection=true/);
    await stamp(`${url}?directConnection=true`);
  });

  it('says that a set was not initiated, and then what is unsafe about it', async () => {
    const members = await Promise.all([0, 1].map(() => startMongod(['--replSet', 'rs0'])));
    onTestFinished(() => Promise.all(members.map((member) => member.stop())));
    const [data, arbiter] = members.map(({ port }) => `127.0.0.1:${port}`);
    const store = await open(`mongodb://${data}/ids`, { timeoutMs: 1000 });
    await eventually(() => expect(store.diagnose()).rejects.toThrow('rs.initiate()'));

    const config = {
      _id: 'rs0',
      members: [
        { _id: 0, host: data },
        { _id: 1, host: arbiter, arbiterOnly: true },
      ],
      writeConcernMajorityJournalDefault: false,
      settings: { electionTimeoutMillis: 1000, heartbeatIntervalMillis: 200 },
    };
    await members[0].command({ replSetInitiate: config });
    expect(await eventually(() => store.diagnose())).toEqual([
      { level: 'danger', message: expect.stringContaining('writeConcernMajorityJournalDefault') },
      { level: 'warning', message: expect.stringContaining('arbiter') },
    ]);
    await expect((await open(`mongodb://${data}/ids?replicaSet=other`)).diagnose()).rejects.toThrow('replicaSet');
  });
});
