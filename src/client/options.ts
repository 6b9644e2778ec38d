import { FieldError, readBoolean, readInteger, readMap, under } from '../core/fields.js';

export interface ClientOptions {
  /** The servers' base URLs, in the order to try them. They must all use the same store. */
  urls: string | URL | readonly (string | URL)[];
  /** Sent as `Authorization: Bearer`. */
  token?: string;
  /** The longest that a call waits, over all servers. Defaults to 5000. */
  timeoutMs?: number;
  /** Defaults to the global `fetch`. */
  fetch?: (url: string, init: RequestInit) => Promise<Response>;
  /** False is for serverless functions: nothing runs between calls. Defaults to true, except in Cloudflare Workers. */
  background?: boolean;
}

export interface Server {
  /** With no password and no final slash. */
  base: string;
  authorization: string | undefined;
  /** What no message may show. */
  secrets: string[];
}

/** `ClientOptions`, checked and with the defaults filled in. */
export interface Settings {
  servers: Server[];
  timeoutMs: number;
  fetch: NonNullable<ClientOptions['fetch']>;
  background: boolean;
}

/** No fault shows a URL or a token. */
export function readOptions(options: unknown): Settings {
  const read = (): Settings => {
    if (typeof options === 'string' || Array.isArray(options) || options instanceof URL)
      throw new FieldError([], 'Give the URLs in an options object: { urls: [URL] }.');
    // `keys` is there for the compiler. The servers' own definitions are what counts.
    const given = readMap(options ?? {}, ['urls', 'token', 'timeoutMs', 'fetch', 'background', 'keys']);
    const urls = [given.get('urls') ?? []].flat();
    if (urls.length === 0)
      throw new FieldError(['urls'], 'it is missing or empty. Give a list such as ["http://localhost:7070"].');
    const token = readToken(given.get('token') ?? '');
    const fetch = given.get('fetch') ?? ((url: string, init: RequestInit) => globalThis.fetch(url, init));
    if (typeof fetch !== 'function') throw new FieldError(['fetch'], 'it is not a function. Leave it out.');
    return {
      servers: urls.map((url, i) => under(['urls', `${i}`], () => readServer(url, token))),
      timeoutMs: readInteger('timeoutMs', given.get('timeoutMs') ?? 5000, 1, 3_600_000),
      fetch: fetch as Settings['fetch'],
      background: readBoolean('background', given.get('background') ?? !isWorkerd()),
    };
  };
  return under([], read, 'INVALID_CONFIG');
}

/** That runtime cancels a request's timers and fetches when the request ends. Only it has `WebSocketPair`. */
function isWorkerd(): boolean {
  return 'WebSocketPair' in globalThis;
}

function readToken(value: unknown): string {
  // A token read from a file often ends in a line break.
  if (typeof value === 'string' && /^[ -~]*$/.test(value.trim())) return value.trim();
  throw new FieldError(['token'], 'it is not one line of ASCII text. Copy it from the config of the servers.');
}

function readServer(value: unknown, token: string): Server {
  const url = URL.canParse(String(value)) ? new URL(String(value)) : undefined;
  if (!url || !/^https?:$/.test(url.protocol) || url.search || url.hash || url.pathname.includes('@')) {
    throw new FieldError([], 'it is not an http or https URL without a query, such as "http://localhost:7070".');
  }
  const base = url.origin + url.pathname.replace(/\/+$/, '');
  if (!url.username && !url.password)
    return { base, authorization: token ? `Bearer ${token}` : undefined, secrets: [token] };
  if (token) throw new FieldError([], 'its user and the token both need the Authorization header. Leave one out.');
  // fetch refuses a URL that has a user, so it goes in the header that a proxy expects.
  const bytesOf = (text: string): string =>
    text.replace(/%([\da-f]{2})/gi, (_, hex: string) => String.fromCharCode(Number.parseInt(hex, 16)));
  const basic = btoa(bytesOf(`${url.username}:${url.password}`));
  return { base, authorization: `Basic ${basic}`, secrets: [basic, url.password, bytesOf(url.password)] };
}
