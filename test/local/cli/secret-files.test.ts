import { expect, it } from 'vitest';
import { commandLine, refusal } from '../../harness/cli.js';

const withServer = (server) => `keys: [orders]\nserver:\n  port: 0\n  ${server}\n`;

it('only serve needs the files of tokens and certificates', async () => {
  const server = 'tokens: [{ tokenFile: a }, { tokenFile: b }]\n  host: 0.0.0.0\n  tls: { cert: c, key: k }';
  const cli = commandLine({ 'idmint.yaml': withServer(server) });
  expect(await cli.output('next orders')).toBe('1\n');
  await refusal(cli.run('serve'), 1, 'idmint.yaml:4: server.tokens.0.tokenFile', 'no such file');
});

it.each([
  ['tokens: [{ token: hush, tokenFile: hush }]', 'not both'],
  ['tokens: [{ tokenFile: }]', 'tokenFile: give the path of a file'],
  ['tokens: [{ tokenfile: hush }]', 'Did you mean "tokenFile"?'],
  ['tokens: [{ tokenFile: hush, role: boss }]', 'server.tokens.0.role'],
  ['tls: { cert: hush }', 'server.tls.key: give the path of a file'],
  ['tls: { cert: a, key: "-----BEGIN\\nhush\\n-----END" }', 'server.tls.key: give the path of a file'],
  ['tls: true', 'server.tls: it must be a map'],
])('every command refuses %s', async (server, message) => {
  const cli = commandLine({ 'idmint.yaml': withServer(server) });
  expect(await refusal(cli.run('next orders'), 1, 'idmint.yaml:4:', message)).not.toContain('hush');
});

it.each([
  ['tokens: [{ tokenFile: hush }]', 'hush\nhush\n', 'the token alone, on one line'],
  ['tokens: [{ tokenFile: hush }]', Buffer.from('\ufeffhush', 'utf16le'), 'utf-8'],
  ['tokens: [{ tokenFile: . }]', '', 'directory'],
  ['tls: { cert: hush, key: hush }', '', 'server.tls.cert: the file cannot be used (it is empty)'],
  ['tls: { cert: hush, key: hush }', 'hush', 'server.tls: cert and key are not a certificate'],
])('serve refuses %s with %j in the file', async (server, content, message) => {
  const cli = commandLine({ 'idmint.yaml': withServer(server), hush: content });
  expect(await refusal(cli.run('serve'), 1, 'idmint.yaml:4:', message)).not.toContain('hush');
});
