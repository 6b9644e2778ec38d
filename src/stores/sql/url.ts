import { readFileSync } from 'node:fs';
import { createSecureContext, type SecureContextOptions } from 'node:tls';
import { MintError, show } from '../../core/errors.js';

export interface ServerUrl {
  /** Without the user, the password and the options. */
  label: string;
  host: string;
  port: number | undefined;
  user: string;
  password: string;
  database: string;
  options: Map<string, string>;
}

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

export function badUrl(problem: string): MintError {
  return new MintError('INVALID_CONFIG', `store: ${problem}`);
}

/** Refuses an option that is not `known`, since a misspelt one could mean no TLS. */
export function parseServerUrl(text: string, known: string[]): ServerUrl {
  const url = split(text);
  if (!url) {
    throw badUrl(
      `the URL is not of the form ${text.split(':')[0]}://USER:PASSWORD@HOST:PORT/DATABASE. ` +
        'Percent-encode any of @ / ? # % inside a part, as in %40 for @.',
    );
  }
  const options = new Map<string, string>();
  for (const [name, value] of url.query) {
    if (!known.includes(name)) throw badUrl(`${show(name)} is not a URL option. Use ${known.join(', ')}.`);
    if (options.has(name) || !value) throw badUrl(`the URL option ${name} needs exactly one value.`);
    options.set(name, value);
  }
  if (!url.database) throw badUrl(`${url.label} names no database. Add /DATABASE after the host.`);
  return { ...url, options };
}

function split(text: string): (Omit<ServerUrl, 'options'> & { query: URLSearchParams }) | undefined {
  try {
    const url = new URL(text);
    // An unencoded password can end the host early, and would then show as a path or an option.
    if (!/^\w+:\/\/[^#]*$/.test(text) || `${url.pathname}${url.search}`.includes('@')) return undefined;
    return {
      label: `${url.protocol}//${url.host}${url.pathname}`,
      host: decodeURIComponent(url.hostname).replace(/^\[(.*)\]$/, '$1'),
      port: url.port ? Number(url.port) : undefined,
      user: decodeURIComponent(url.username),
      password: decodeURIComponent(url.password),
      database: decodeURIComponent(url.pathname.slice(1)),
      query: url.searchParams,
    };
  } catch {
    // The parser's error holds the whole URL.
    return undefined;
  }
}

/** The TLS that the options ask for: false for none, undefined if they are silent. */
export function tlsOf(options: Map<string, string>, { options: names, modes }: TlsNames): Tls | false | undefined {
  if (!Object.values(names).some((name) => options.has(name))) return undefined;
  if (options.has('ssl')) throw badUrl(`give either ssl, or ${names.mode} and its files.`);
  const given = options.get(names.mode);
  const mode = given
    ? Object.entries(modes).find(([name]) => name.toLowerCase() === given.toLowerCase())?.[1]
    : 'identity';
  if (!mode) throw badUrl(`${names.mode} is ${show(given)}. Use one of ${Object.keys(modes).join(', ')}.`);
  if (mode === 'off') return false;
  const [ca, cert, key] = [names.ca, names.cert, names.key].map((name) => {
    const path = options.get(name);
    try {
      return path && readFileSync(path, 'utf8');
    } catch (error) {
      // Not the error's message, which would show a key that was given in place of its path.
      throw badUrl(`the file of ${name} cannot be read (${(error as { code?: string }).code}). Give its path.`);
    }
  });
  if (ca === undefined ? mode === 'authority' : !ca.includes('-----BEGIN')) {
    throw badUrl(`${names.ca} must name a PEM file with the certificate of the server's authority.`);
  }
  const rejectUnauthorized = mode !== 'unchecked' || ca !== undefined;
  return usable({ ca, cert, key, rejectUnauthorized, verifyIdentity: mode === 'identity' });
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
