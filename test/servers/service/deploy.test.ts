import { execFile, spawnSync } from 'node:child_process';
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { get } from 'node:http';
import { get as getTls } from 'node:https';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import { promisify } from 'node:util';
import { expect, it, onTestFinished } from 'vitest';
import { parse } from 'yaml';
import { makeCertificates, opensslPrograms } from '../../harness/certificates.js';
import { AS_SHIPPED, commandLine, refusal } from '../../harness/cli.js';
import { describeWith } from '../../harness/needs.js';
import { findProgram } from '../../harness/servers.js';
import { call, startService } from '../../harness/service.js';
import { serve } from '../../harness/serving.js';
import { SHIPPED } from './nginx.js';

const read = (name) => readFileSync(`deploy/${name}`, 'utf8');

it('the shipped config serves, with the variables that Compose sets', async (test) => {
  const { IDMINT_CONFIG, ...variables } = parse(read('compose.yaml')).services.idmint1.environment;
  const env = { ...variables, STORE_URL: 'sqlite:ids.db', MINT_TOKEN: 'mint', ADMIN_TOKEN: 'admin' };
  expect(Object.keys(env)).toEqual(Object.keys(variables));
  const args = ['--host', '127.0.0.1', '--port', '0'];
  const cli = commandLine({ 'idmint.yaml': read('idmint.yaml') }, { ...env, ...AS_SHIPPED });
  await refusal(cli.run(['serve', ...args]), 1, 'STORE_MISMATCH');
  await cli.output('init');
  const { url } = await serve(test, cli.folder, { env: { ...env, ...AS_SHIPPED }, args });
  expect((await call(url, 'POST /v1/ids/orders', { token: 'mint' })).body.ids).toEqual(['1']);
  expect((await call(url, 'PUT /v1/keys/users', { token: 'admin' })).status).toBe(201);
});

it("NGINX's nodes are those of the Compose file, each listed again as a backup", () => {
  const { services } = parse(read('compose.yaml'));
  const nodes = Object.keys(services).filter((name) => services[name].build);
  const listed = Array.from(SHIPPED.matchAll(/^ +server (\w+):(\d+)/gm), ([, name, port]) => `${name}:${port}`);
  expect(listed).toEqual([...nodes, ...nodes].map((name) => `${name}:${parse(read('idmint.yaml')).server.port}`));
});

// No Docker engine runs in these tests, so this only reads the file.
it("the Dockerfile gives the image's user a folder for a store, but not as its working folder", () => {
  const image = read('Dockerfile')
    .split(/^FROM /m)
    .at(-1);
  const [, owner, folder, user] = /^RUN install -d -o (\w+) -g \w+ (\S+)\nUSER (\w+)$/m.exec(image);
  expect(owner).toBe(user);
  expect(image).not.toContain(`WORKDIR ${folder}`);
  expect(readFileSync('docs/sqlite.md', 'utf8')).toContain(`-v idmint:${folder} -e IDMINT_STORE=sqlite:${folder}/`);
});

describeWith(opensslPrograms, "the Dockerfile's health check", () => {
  const [, ...args] = JSON.parse(/^ +CMD (.*)$/m.exec(read('Dockerfile'))[1]);
  const passes = (port) =>
    promisify(execFile)(process.execPath, args, { env: { IDMINT_PORT: port } }).then(
      () => true,
      () => false,
    );

  it.each([false, true])('passes only while the server runs, with TLS %s, and counts as no error', async (hasTls) => {
    const files = makeCertificates();
    onTestFinished(() => files.stop());
    const [cert, key, ca] = ['server.crt', 'server.key', 'ca.crt'].map((name) =>
      readFileSync(join(files.folder, name), 'utf8'),
    );
    const { url, port, stop } = await startService({ server: hasTls ? { tls: { cert, key } } : {} });
    onTestFinished(stop);

    expect(await passes(port)).toBe(true);
    const [metrics] = await once((hasTls ? getTls : get)(`${url}/metrics`, { ca }), 'response');
    expect(await text(metrics)).toContain('request_errors_total{code="INVALID_ARGUMENT"} 0');
    await stop();
    expect(await passes(port)).toBe(false);
  });
});

describeWith({ 'systemd-analyze': findProgram('systemd-analyze') }, 'systemd', () => {
  it.each(['idmint.service', 'idmint-init.service'])('finds no fault in %s', (unit) => {
    const { status, stderr } = spawnSync('systemd-analyze', ['verify', `deploy/${unit}`], { encoding: 'utf8' });
    // A misspelt setting is only a warning.
    expect(stderr).not.toContain('idmint');
    expect(status).toBe(0);
  });
});
