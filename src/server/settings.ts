import { createPrivateKey, X509Certificate } from 'node:crypto';
import { BlockList, isIPv6 } from 'node:net';
import { availableParallelism } from 'node:os';
import { createSecureContext } from 'node:tls';
import { messageOf } from '../core/errors.js';
import {
  asWord,
  FieldError,
  readBoolean,
  readChoice,
  readInteger,
  readMap,
  readText,
  under,
  wrong,
} from '../core/fields.js';
import { readName } from '../core/keys/names.js';
import type { Logger } from '../core/types/api.js';
import { readSecretMap } from './secret-map.js';
import { type AccessSettings, readAccessSettings } from './tokens.js';

export interface Certificate {
  cert: string;
  key: string;
}

/** The `server` map of the config file, checked and with the defaults filled in. */
export interface ServerSettings extends AccessSettings {
  host: string;
  port: number;
  workers: number | 'auto';
  /** How long a stopping server goes on serving while `/readyz` says no. */
  drainSeconds: number;
  logLevel: keyof Logger;
  respPort: number | undefined;
  /** Whether Redis callers get IDs above 2^53 - 1 as integers, and not as bulk strings. */
  respIntegers: boolean;
  compat: { leaf?: { snowflakeKey: string | undefined }; tinyid?: Record<string, never> };
  /** In PEM. The config names the files that hold them. */
  tls: Certificate | undefined;
}

const NAMES = [
  'host',
  'port',
  'workers',
  'drainSeconds',
  'logLevel',
  'allowAnonymous',
  'respPort',
  'respIntegers',
  'compat',
  'tokens',
  'tls',
];
const MAX_WORKERS = 256;

const LOOPBACK = new BlockList();
LOOPBACK.addSubnet('127.0.0.0', 8);
LOOPBACK.addAddress('::1', 'ipv6');

/** For an address or a host name. No name is looked up, as its owner can point it anywhere. */
export function isLoopback(host: string): boolean {
  return host.toLowerCase() === 'localhost' || LOOPBACK.check(host, host.includes(':') ? 'ipv6' : 'ipv4');
}

/** A fault is a `FieldError` under `server`, with the code INVALID_CONFIG. */
export function readServerSettings(value: unknown): ServerSettings {
  return under(['server'], () => readServer(readSecretMap(value ?? {}, NAMES)), 'INVALID_CONFIG');
}

function readServer(given: Map<string, unknown>): ServerSettings {
  const respPort = given.get('respPort') ?? undefined;
  const settings: ServerSettings = {
    host: readHost(given.get('host') ?? '127.0.0.1'),
    port: readInteger('port', given.get('port') ?? 7070, 0, 65_535),
    workers: readWorkers(given.get('workers') ?? 1),
    drainSeconds: readInteger('drainSeconds', given.get('drainSeconds') ?? 1, 0, 600),
    logLevel: readChoice('logLevel', given.get('logLevel') ?? 'info', ['debug', 'info', 'warn', 'error']),
    respPort: respPort === undefined ? undefined : readInteger('respPort', respPort, 0, 65_535),
    respIntegers: readBoolean('respIntegers', given.get('respIntegers') ?? false),
    compat: under(['compat'], () => readCompat(given.get('compat') ?? {})),
    tls: given.has('tls') ? under(['tls'], () => readCertificate(given.get('tls'))) : undefined,
    ...readAccessSettings(given),
  };
  const { host, port, tokens, allowAnonymous } = settings;
  if (tokens.length === 0 && !allowAnonymous && !isLoopback(host)) {
    throw new FieldError(
      ['host'],
      `${host} is not loopback, and there are no tokens. Add server.tokens, or set server.allowAnonymous to let anyone mint.`,
    );
  }
  // It reads as false, and with no tokens that serves every key: to take the last key off the list would open them all.
  if (tokens.length === 0 && !allowAnonymous && Array.isArray(given.get('allowAnonymous'))) {
    throw new FieldError(
      ['allowAnonymous'],
      'with an empty list and no tokens, nobody could mint. List some keys, or add server.tokens.',
    );
  }
  if (port !== 0 && port === settings.respPort) throw wrong('respPort', port, 'free, as server.port has it');
  return settings;
}

function readHost(value: unknown): string {
  const host = readText('host', value, 255)
    .trim()
    .replace(/^\[(.*)\]$/, '$1');
  if (/^[\w.-]+$/.test(host) || isIPv6(host)) return host;
  throw wrong('host', value, 'an address or a host name with no port, such as 127.0.0.1 or 0.0.0.0');
}

function readWorkers(value: unknown): ServerSettings['workers'] {
  try {
    return asWord(value) === 'auto' ? 'auto' : readInteger('workers', value, 1, MAX_WORKERS);
  } catch {
    throw wrong('workers', value, `auto or a whole number from 1 to ${MAX_WORKERS}`);
  }
}

function readCompat(value: unknown): ServerSettings['compat'] {
  const compat: ServerSettings['compat'] = {};
  for (const [name, entry] of readMap(value, ['leaf', 'tinyid'])) {
    if (entry === false || asWord(entry) === 'false') continue;
    // A bare `tinyid:` is null in YAML.
    const options = entry === null || entry === true || asWord(entry) === 'true' ? {} : entry;
    const key = under([name], () => readMap(options, name === 'leaf' ? ['snowflakeKey'] : [])).get('snowflakeKey');
    if (name === 'tinyid') compat.tinyid = {};
    else compat.leaf = { snowflakeKey: key == null ? undefined : under([name, 'snowflakeKey'], () => readName(key)) };
  }
  return compat;
}

function readCertificate(value: unknown): Certificate {
  const given = readSecretMap(value, ['cert', 'key']);
  const certificate = { cert: String(given.get('cert')), key: String(given.get('key')) };
  try {
    createSecureContext(certificate);
    // That takes a key of another type than the certificate's, with which every handshake would fail.
    const isPair = new X509Certificate(certificate.cert).checkPrivateKey(createPrivateKey(certificate.key));
    if (!isPair) throw new Error('the key belongs to another certificate');
  } catch (error) {
    throw new FieldError([], `cert and key are not a certificate and its private key, in PEM: ${messageOf(error)}`);
  }
  return certificate;
}

export function workersWanted(workers: ServerSettings['workers']): number {
  return workers === 'auto' ? availableParallelism() : workers;
}
