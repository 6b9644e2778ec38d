import { readFileSync, statSync } from 'node:fs';
import { createSecureContext, type SecureContextOptions } from 'node:tls';
import { show } from '../../core/errors.js';
import { badUrl, choiceOf } from './url.js';

/** How much of the server's certificate is checked. */
type TlsMode = 'off' | 'unchecked' | 'authority' | 'identity';

/** What an engine calls its TLS options and their values. */
export interface TlsNames {
  options: { mode: string; ca: string; cert: string; key: string };
  modes: Record<string, TlsMode>;
}

export interface Tls extends SecureContextOptions {
  rejectUnauthorized: boolean;
  verifyIdentity: boolean;
}

/** The TLS that the options ask for: false for none, undefined if they are silent. */
export function tlsOf(options: Map<string, string>, tlsNames: TlsNames): Tls | false | undefined {
  const names = tlsNames.options;
  if (![...Object.values(names), 'sslaccept'].some((name) => options.has(name))) return undefined;
  if (options.has('ssl')) throw badUrl(`give either ssl, or ${names.mode}, sslaccept and their files.`);

  const mode = modeOf(options, tlsNames);
  if (mode === 'off') return false;

  const trustsSystem = meansSystem(options.get(names.ca));
  if (trustsSystem && mode !== 'identity') {
    throw badUrl(
      `${names.ca}=system trusts every public authority, so the host name must be checked. Remove ${names.mode}.`,
    );
  }
  const ca = trustsSystem ? undefined : readFile(options, names.ca);
  if (ca === undefined ? mode === 'authority' : !ca.includes('-----BEGIN')) {
    throw badUrl(`${names.ca} must name a PEM file with the certificate of the server's authority.`);
  }

  return usable({
    ca,
    cert: readFile(options, names.cert),
    key: readFile(options, names.key),
    rejectUnauthorized: mode !== 'unchecked' || ca !== undefined,
    verifyIdentity: mode === 'identity',
  });
}

/** Whether the authority's file is the word for those that Node trusts. A file of that name is the narrower trust. */
export function meansSystem(path: string | undefined): boolean {
  return path === 'system' && !statSync(path, { throwIfNoEntry: false })?.isFile();
}

/** Finds a bad certificate or key now, and not in the middle of a handshake. */
export function usable(tls: Tls): Tls {
  try {
    createSecureContext(tls);
    return tls;
  } catch (error) {
    throw badUrl(`the TLS certificate or key cannot be used (${(error as { code?: string }).code}). Give PEM.`);
  }
}

/** Prisma's `sslaccept` says how much to check where the mode only asks for TLS. */
function modeOf(options: Map<string, string>, { options: names, modes }: TlsNames): TlsMode {
  const given = options.get(names.mode);
  const mode = Object.entries(modes).find(([name]) => name.toLowerCase() === given?.toLowerCase())?.[1];
  if (given && !mode) throw badUrl(`${names.mode} is ${show(given)}. Use one of ${Object.keys(modes).join(', ')}.`);

  const accept = choiceOf(options, 'sslaccept', ['strict', 'accept_invalid_certs']);
  if (!accept) return mode ?? 'identity';

  const accepted = accept === 'strict' ? 'identity' : 'unchecked';
  if (!mode || mode === 'unchecked' || mode === accepted) return accepted;
  throw badUrl(`sslaccept=${accept} contradicts ${names.mode}=${given}. Remove one.`);
}

function readFile(options: Map<string, string>, name: string): string | undefined {
  const path = options.get(name);
  try {
    return path && readFileSync(path, 'utf8');
  } catch (error) {
    // Not the error's message, which would show a key that was given in place of its path.
    throw badUrl(`the file of ${name} cannot be read (${(error as { code?: string }).code}). Give its path.`);
  }
}
