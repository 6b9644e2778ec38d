import { MintError } from '../../core/errors.js';

export interface Address {
  host: string;
  port: number;
}

export interface ZooKeeperUrl {
  /** Without the user and password. */
  label: string;
  hosts: Address[];
  /** Starts with a slash, and ends with none. */
  root: string;
  /** `user:password`, as digest authentication takes it. */
  credentials: string | undefined;
}

const DEFAULT_PORT = 2181;

/** `URL` cannot read a list of hosts. */
export function parseUrl(url: string): ZooKeeperUrl {
  const [, userInfo, hostList, path] = /^zookeeper:\/\/(?:([^/]*)@)?([^/]*)(.*)$/is.exec(url) ?? [];
  if (hostList === undefined || path === undefined) throw malformed('does not start with zookeeper://');
  const hosts = hostList.split(',').map(parseHost);
  const root = path.replace(/\/$/, '');
  if (root === '') throw malformed('has no root path');
  // No "@" here keeps a root out of another root's data, and a stray piece of a password out of the label.
  if (!/^(\/(?!\.\.?(\/|$))[\w.-]+)+$/.test(root)) {
    throw malformed('has a root path that is not made of names of letters, digits, ".", "_" and "-"');
  }
  const credentials = userInfo === undefined ? undefined : parseCredentials(userInfo);
  return { label: `zookeeper://${hostList}${root}`, hosts, root, credentials };
}

function parseHost(text: string): Address {
  const [, name, ipv6, digits] = /^(?:([\w.-]+)|\[([\da-f:.]+)\])(?::(\d+))?$/i.exec(text.trim()) ?? [];
  const host = name ?? ipv6;
  const port = Number(digits ?? DEFAULT_PORT);
  if (!host || port < 1 || port > 65_535) throw malformed('has a host that is not HOST or HOST:PORT');
  return { host, port };
}

function parseCredentials(userInfo: string): string {
  if (!/^[^:]+:./s.test(userInfo)) throw malformed('needs both a user and a password, or neither');
  try {
    return decodeURIComponent(userInfo);
  } catch {
    throw malformed('has a stray "%" in its user or password');
  }
}

/** No part of the URL is shown: in a malformed one, any part may be the password. */
function malformed(fault: string): MintError {
  return new MintError(
    'INVALID_CONFIG',
    `store: the ZooKeeper URL ${fault}. Use zookeeper://[USER:PASSWORD@]HOST:2181,HOST:2181/ROOT, ` +
      'with the user and password percent-encoded.',
  );
}
