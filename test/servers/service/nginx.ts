import { execFileSync } from 'node:child_process';
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { accepts, findProgram, freePort, Server } from '../../harness/servers.js';

export const nginx = findProgram('nginx');
export const SHIPPED = readFileSync(new URL('../../../deploy/nginx.conf', import.meta.url), 'utf8');

// What a distribution's nginx.conf gives, with every path in the server's folder.
const MAIN = `
  daemon off;
  pid nginx.pid;
  error_log stderr notice;
  events { worker_connections 1024; }
  http {
    ${['client_body', 'proxy', 'fastcgi', 'uwsgi', 'scgi'].map((name) => `${name}_temp_path ${name};`).join(' ')}
    include idmint.conf;
  }`;

/** NGINX with deploy/nginx.conf, in which only the addresses are changed: its nodes are these loopback ports. */
export async function startNginx({ onTestFinished }, ports) {
  const server = new Server({ unprivileged: true });
  const port = await freePort();
  const args = ['-p', server.folder, '-c', 'nginx.conf', '-e', 'stderr'];
  onTestFinished(() => server.stop());

  function write(nodes) {
    const text = SHIPPED.replace('listen 8080', `listen 127.0.0.1:${port}`).replace(
      /.* idmint(\d):7070.*\n/g,
      (line, n) => (nodes[n - 1] ? line.replace(/idmint\d:7070/, `127.0.0.1:${nodes[n - 1]}`) : ''),
    );
    writeFileSync(join(server.folder, 'idmint.conf'), text);
    execFileSync(nginx, [...args, '-t'], { stdio: 'pipe' });
  }
  function reload(nodes) {
    write(nodes);
    process.kill(server.pid, 'SIGHUP');
  }

  writeFileSync(join(server.folder, 'nginx.conf'), MAIN);
  write(ports);
  await server.start(nginx, args, { ready: () => accepts(port) });
  return Object.assign(server, { port, url: `http://127.0.0.1:${port}`, reload });
}
