import { show } from '../../core/errors.js';
import { badUrl } from '../sql/url.js';

export interface MongoUrl {
  /** Without the user, the password and the options. */
  label: string;
  /** Without the login, since the driver's errors can quote a URL, and without the options that idmint decides. */
  forDriver: string;
  user: string;
  password: string;
  database: string;
}

/** Atlas prints URLs with no database. */
const DEFAULT_DATABASE = 'idmint';

/** They say where the servers are, and how to log in. */
const PASSED_ON = `authMechanism authMechanismProperties authSource compressors directConnection loadBalanced proxyHost
  proxyPassword proxyPort proxyUsername replicaSet srvMaxHosts srvServiceName ssl tls tlsAllowInvalidCertificates
  tlsAllowInvalidHostnames tlsCAFile tlsCertificateKeyFile tlsCertificateKeyFilePassword tlsCRLFile tlsInsecure
  zlibCompressionLevel`.split(/\s+/);

/** An application's URL may have these, so they are no error. None may weaken a write or a read, or outlast a call. */
const IGNORED = `appName connectTimeoutMS heartbeatFrequencyMS j journal localThresholdMS maxConnecting maxIdleTimeMS
  maxPoolSize maxStalenessSeconds minPoolSize readConcernLevel readPreference readPreferenceTags retryReads retryWrites
  serverMonitoringMode serverSelectionTimeoutMS socketTimeoutMS timeoutMS uuidRepresentation w waitQueueTimeoutMS
  wtimeout wtimeoutMS`.split(/\s+/);

/** An @ after the hosts is refused: an unencoded password can end them early, and would show as a path or an option. */
const PARTS = /^([\w+]+):\/\/(?:([^:/?#]*)(?::([^/?#]*))?@)?([^/?#@]+)(?:\/([^?#@]*))?(?:\?([^#@]*))?$/;

export function parseMongoUrl(text: string): MongoUrl {
  const [, scheme = '', user = '', password = '', hosts = '', path = '', query = ''] = PARTS.exec(text) ?? [];
  if (!hosts.split(',').every((host) => host !== '' && URL.canParse(`mongodb://${host}`))) throw malformed();
  if (/^<(db_)?password>$/.test(password)) throw badUrl('the URL still has its placeholder. Put the password there.');

  const database = decode(path) || DEFAULT_DATABASE;
  if (!/^[^/\\. "$\0]{1,63}$/.test(database) || /^(admin|config|local)$/i.test(database)) {
    throw badUrl(`MongoDB cannot keep idmint's data in a database named ${show(database)}. Name another.`);
  }

  const servers = `${scheme.toLowerCase()}://${hosts}`;
  return {
    label: `${servers}/${path || DEFAULT_DATABASE}`,
    forDriver: `${servers}/${path}?${query.split('&').filter(isPassedOn).join('&')}`,
    user: decode(user),
    password: decode(password),
    database,
  };
}

/** Refuses an unknown option, since a misspelt one could mean no TLS. */
function isPassedOn(option: string, place: number, options: string[]): boolean {
  const [name = ''] = option.split('=');
  const isIn = (names: string[]): boolean => names.some((each) => each.toLowerCase() === name.toLowerCase());
  if (option === '' || isIn(IGNORED)) return false;
  if (isIn(PASSED_ON)) return true;

  // What follows a secret may be the rest of it.
  if (options.slice(0, place).some((earlier) => /^(\w*Password|authMechanismProperties)=/i.test(earlier))) {
    throw badUrl(`the URL's option ${place + 1} is unknown. Check its name, and write any & in a password as %26.`);
  }
  throw badUrl(`${show(name)} is not a URL option. Use ${PASSED_ON.join(', ')}.`);
}

function decode(part: string): string {
  try {
    return decodeURIComponent(part);
  } catch {
    throw malformed();
  }
}

function malformed(): Error {
  return badUrl(
    'the URL is not of the form mongodb://USER:PASSWORD@HOST:PORT,HOST:PORT/DATABASE or ' +
      'mongodb+srv://USER:PASSWORD@HOST/DATABASE. Percent-encode any of @ / ? # % inside a part, as in %40 for @.',
  );
}
