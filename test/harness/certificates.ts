import { execFileSync } from 'node:child_process';
import { findProgram, Server } from './servers.js';

export const opensslPrograms = { openssl: findProgram('openssl') };

/**
 * A `folder` of PEM files until `stop`: the authority ca.crt, the unrelated other.crt, and signed by the first
 * server.crt (for 127.0.0.1 only) and client.crt (for idmint), each with its .key.
 */
export function makeCertificates() {
  const files = new Server();
  const make = (name, subject, ...more) => {
    const key = ['-newkey', 'rsa:2048', '-nodes', '-keyout', `${name}.key`];
    const args = ['req', '-x509', ...key, '-days', '2', '-subj', `/CN=${subject}`, '-out', `${name}.crt`, ...more];
    execFileSync(opensslPrograms.openssl, args, { cwd: files.folder, stdio: 'pipe' });
  };
  const signed = ['-CA', 'ca.crt', '-CAkey', 'ca.key', '-addext', 'basicConstraints=CA:FALSE'];
  // Python 3.13 and later trust only an authority that states what its key is for.
  make('ca', 'test authority', '-addext', 'keyUsage=keyCertSign,cRLSign');
  make('other', 'other authority');
  make('server', 'database', ...signed, '-addext', 'subjectAltName=IP:127.0.0.1');
  make('client', 'idmint', ...signed);
  return files;
}
