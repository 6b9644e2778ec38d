import { execFile } from 'node:child_process';
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { connect as connectPlain } from 'node:net';
import { join } from 'node:path';
import { connect } from 'node:tls';
import { promisify } from 'node:util';
import { Redis } from 'ioredis';
import { afterAll, beforeAll, expect, it, onTestFinished, vi } from 'vitest';
import { makeCertificates, opensslPrograms } from '../../harness/certificates.js';
import { describeWith } from '../../harness/needs.js';
import { findProgram } from '../../harness/servers.js';
import { startService } from '../../harness/service.js';

const run = promisify(execFile);
const programs = { ...opensslPrograms, curl: findProgram('curl'), redis: findProgram('redis-cli') };
const tokens = [{ name: 'shop', token: 'secret' }];

describeWith(programs, 'with server.tls', () => {
  let files;
  beforeAll(() => {
    files = makeCertificates();
  });
  afterAll(() => files.stop());
  const path = (name) => join(files.folder, name);
  const pem = (name) => readFileSync(path(name), 'utf8');
  const certificate = (name) => ({ cert: pem(`${name}.crt`), key: pem(`${name}.key`) });

  async function start(server = {}) {
    const service = await startService({
      keys: ['orders'],
      server: { respPort: 0, tls: certificate('server'), ...server },
    });
    onTestFinished(service.stop);
    return service;
  }

  async function open(port, options = {}) {
    const socket = connect({ host: '127.0.0.1', port, ca: pem('ca.crt'), ...options });
    const connection = { socket, text: '', closed: new Promise((resolve) => socket.on('close', resolve)) };
    socket.on('error', () => {}).on('data', (chunk) => (connection.text += chunk));
    onTestFinished(() => void socket.destroy());
    await once(socket, 'secureConnect');
    return connection;
  }

  it('curl, redis-cli and ioredis get IDs, and a caller without TLS gets none', async () => {
    const { url, port, respPort } = await start({ tokens });
    expect(url).toBe(`https://127.0.0.1:${port}`);
    const curl = (base) =>
      run(programs.curl, ['-sS', '--cacert', path('ca.crt'), '--oauth2-bearer', 'secret', `${base}/v1/ids/orders`]);
    const cli = (...more) => run(programs.redis, [...more, '-p', respPort, '-a', 'secret', 'INCR', 'orders']);

    await expect(curl(`http://127.0.0.1:${port}`)).rejects.toThrow();
    await expect(cli()).rejects.toThrow();
    expect((await curl(url)).stdout).toBe('{"ids":["1"]}');
    expect((await cli('--tls', '--cacert', path('ca.crt'))).stdout).toBe('2\n');
    const redis = new Redis({ host: '127.0.0.1', port: respPort, password: 'secret', tls: { ca: pem('ca.crt') } });
    onTestFinished(() => redis.disconnect());
    expect(await redis.incr('orders')).toBe(3);
  });

  it('pipelined requests are answered in order, also after the caller has closed its side', async () => {
    const { port, respPort } = await start();
    const http = await open(port);
    http.socket.write('GET /v1/ids/orders?count=2 HTTP/1.1\r\n\r\n'.repeat(50));
    await vi.waitFor(() => expect(http.text).toContain('"100"'), 10_000);
    expect(http.text.match(/(?<=")\d+(?=")/g).map(Number)).toEqual(Array.from({ length: 100 }, (_, i) => i + 1));

    const redis = await open(respPort, { allowHalfOpen: true });
    redis.socket.end('INCR orders\r\n'.repeat(5000));
    await redis.closed;
    expect(redis.text).toBe(Array.from({ length: 5000 }, (_, i) => `:${i + 101}\r\n`).join(''));
  });

  it("idmint's client gets IDs, and the console's own page counts as a local request", async () => {
    const { url } = await start();
    const program = `
      const { connect } = await import('${new URL('../../../dist/client/index.js', import.meta.url)}');
      const client = connect({ urls: ['${url}'] });
      const put = (origin) => fetch('${url}/v1/keys/made', { method: 'PUT', headers: { origin } });
      console.log(await client.next('orders'), (await put('${url.replace('https', 'http')}')).status, (await put('${url}')).status);
      await client.close();`;
    const env = { NODE_EXTRA_CA_CERTS: path('ca.crt') };
    const { stdout } = await run(process.execPath, ['--input-type=module', '-e', program], { env });
    expect(stdout).toBe('1 403 201\n');
  });

  it('closes an unfinished handshake and a reader that has stopped, but not a slow reader', async () => {
    vi.useFakeTimers({ toFake: ['setInterval', 'clearInterval'] });
    onTestFinished(() => void vi.useRealTimers());
    const { port, engine, logs } = await start();
    const silent = once(connectPlain(port, '127.0.0.1').resume(), 'close');
    const reader = await open(port);
    const reasons = () => logs.filter(({ message }) => message === 'closed connections').map(({ reason }) => reason);
    vi.spyOn(engine, 'take').mockResolvedValueOnce(['x'.repeat(60_000_000)]);
    reader.socket.write('GET /v1/ids/orders?count=2 HTTP/1.1\r\n\r\n');

    for (const megabytes of [10, 20, 30]) {
      while (reader.text.length < megabytes * 1e6) await once(reader.socket, 'data');
      vi.advanceTimersByTime(50_000);
    }
    reader.socket.pause();
    await silent;
    expect(reasons()).toEqual(['no login or request came']);
    vi.advanceTimersByTime(61_000);
    expect(reasons()).toEqual(['no login or request came', 'replies were not being read']);
  });

  it('a reload gives new connections the new certificate, and leaves open ones alone', async () => {
    const service = await start();
    const before = await open(service.respPort);
    service.reload({ tls: certificate('other') });

    for (const port of [service.port, service.respPort]) {
      const { socket } = await open(port, { rejectUnauthorized: false });
      expect(socket.getPeerCertificate().subject.CN).toBe('other authority');
    }
    before.socket.write('INCR orders\r\n');
    await vi.waitFor(() => expect(before.text).toBe(':1\r\n'));
  });

  it('a stopping server answers what was asked, and waits for no idle connection or handshake', async () => {
    const service = await start();
    const ports = [service.port, service.respPort];
    const idle = await Promise.all(ports.map((port) => open(port)));
    const silent = ports.map((port) => connectPlain(port, '127.0.0.1').resume());
    const silentClosed = silent.map((socket) => once(socket, 'close'));
    const asking = await open(service.port);
    asking.socket.write('POST /v1/ids/orders HTTP/1.1\r\nContent-Length: 11\r\n\r\n{"count":');
    await open(service.respPort);

    const stopped = service.stop();
    await Promise.all([...idle.map(({ closed }) => closed), ...silentClosed]);
    asking.socket.write('2}');
    await Promise.all([stopped, asking.closed]);
    expect(asking.text).toContain('{"ids":["1","2"]}');
  });
});
