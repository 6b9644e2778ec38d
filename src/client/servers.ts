import { closed, hasCode, httpStatus, isErrorCode, MintError, messageOf, RateLimited } from '../core/errors.js';
import { CLUSTER_HEADER } from '../core/protocol.js';
import { Interrupted } from '../minting/snapshots.js';
import { sleep } from '../runtime/async.js';
import { type Backoff, jitteredMs } from '../runtime/backoff.js';
import type { Host } from '../runtime/host.js';
import { newToken } from '../runtime/tokens.js';
import type { Server, Settings } from './options.js';
import { Sockets } from './sockets.js';

export interface Post<T> {
  path: string;
  body?: object;
  headers?: Record<string, string>;
  /** Checks a reply. If it throws, the server has failed. */
  read(reply: unknown): T;
  /** If set, a good reply is lines of JSON. It gets each as it arrives, until it returns true. Then `read` is called. */
  readLine?(line: unknown): boolean;
  /** A poll costs no ID, so the next server is asked soon; and the one that answers has not shown that it can mint. */
  poll?: boolean;
}

const RETRY: Backoff = { firstMs: 20, longestMs: 500 };
/** A hung server must not use up the 5 s in which a change has to arrive. */
const POLL_PATIENCE_MS = 500;
/** However patient callers are, a dead connection must not hold up the polls behind it. */
const LONGEST_POLL_MS = 5000;
const ADVICE = 'Check that the servers are running and that urls is right.';

/** The servers as one: a request goes to the one that last worked, and on to the others. */
export class Servers {
  /** Why a call ran out of time, if no request failed. */
  readonly #slowness: string;
  readonly #settings: Settings;
  readonly #host: Host;
  readonly #sockets: Sockets[];
  /** How to fail each request that is in flight. */
  readonly #inFlight = new Set<(error: MintError) => void>();
  /** The first cluster that answered, which is the only one whose replies count, and the server that spoke for it. */
  #cluster: { id: string; base: string } | undefined;
  #preferred = 0;
  /** Why the last request that got no answer did not, and when. */
  #outage: { message: string; at: number } | undefined;
  /** The last refusal for the token's limit that a call waited out, and when that wait ends. */
  #limited: { error: RateLimited; untilMs: number } | undefined;
  #closed = false;

  constructor(settings: Settings, host: Host) {
    this.#settings = settings;
    this.#host = host;
    this.#slowness = `${settings.servers.map(({ base }) => base).join(', ')}: silent, or waiting for the store. ${ADVICE}`;
    this.#sockets = settings.servers.map(({ base }) => Sockets.to(base));
  }

  /**
   * Asks each server at most once, within `timeoutMs`. One that is silent for its share of that time is joined by the
   * next rather than cut off, as it may only be slow. The first answer wins, and what the others reserved is a gap.
   */
  post<T>(request: Post<T>): Promise<T> {
    return this.postAnew(() => request, request.poll);
  }

  /** The same with a request that is made anew for each server. */
  postAnew<T>(compose: () => Post<T>, poll = false): Promise<T> {
    if (this.#closed) return Promise.reject(closed());
    const { servers } = this.#settings;
    const timeoutMs = Math.min(this.#settings.timeoutMs, poll ? LONGEST_POLL_MS : Number.POSITIVE_INFINITY);
    const shareMs = Math.min(timeoutMs / (servers.length + 1), poll ? POLL_PATIENCE_MS : timeoutMs);
    const first = this.#preferred;
    const abort = new AbortController();
    const asked = new Map<Server, MintError | undefined>();
    return new Promise((resolve, reject) => {
      let cancelShare: (() => void) | undefined;
      const finish = (settle: () => void): void => {
        if (!this.#inFlight.delete(fail)) return;
        cancelShare?.();
        cancelDeadline();
        if ([...asked.values()].includes(undefined)) abort.abort();
        settle();
      };
      const fail = (error: MintError): void => finish(() => reject(error));
      const giveUp = (): void =>
        finish(() => {
          const error = mostTelling(asked, timeoutMs);
          if (error.code === 'STORE_UNAVAILABLE')
            this.#outage = { message: error.message, at: this.#host.monotonicMs() };
          reject(error);
        });
      const askNext = (): void => {
        cancelShare?.();
        if (asked.size === servers.length || !this.#inFlight.has(fail)) return;
        const index = (first + asked.size) % servers.length;
        const server = servers[index] as Server;
        const answered = (settle: () => void): void => {
          asked.delete(server);
          finish(() => {
            if (!poll && this.#preferred === first) this.#preferred = index;
            settle();
          });
        };
        asked.set(server, undefined);
        cancelShare = this.#after(shareMs, askNext);
        this.#ask(server, compose(), abort.signal).then(
          (value) => answered(() => resolve(value)),
          (error: MintError) => {
            // Every server would refuse what the caller got wrong.
            if (httpStatus(error.code) < 500) return answered(() => reject(error));
            asked.set(server, error);
            askNext();
            if (![...asked.values()].includes(undefined)) giveUp();
          },
        );
      };
      const cancelDeadline = this.#after(timeoutMs, giveUp);
      this.#inFlight.add(fail);
      askNext();
    });
  }

  /** The wait before another try, after `failures` in a row. */
  pause(failures: number): Promise<void> {
    return sleep(this.#host, jitteredMs(failures, RETRY, this.#host));
  }

  /** Waits as long as the refusal asks. The callers' own timers keep the process alive, if any is still waiting. */
  waitOut(error: RateLimited): Promise<void> {
    const waitMs = error.retryAfterSeconds * 1000;
    this.#limited = { error, untilMs: this.#host.monotonicMs() + waitMs };
    return new Promise((resolve) => {
      const wake = (): void => {
        this.#inFlight.delete(wake);
        cancel();
        resolve();
      };
      const cancel = this.#host.after(waitMs, wake, 'background');
      this.#inFlight.add(wake);
    });
  }

  /** The error for a call that has run out of time. */
  timedOut(key: string): MintError {
    const { timeoutMs } = this.#settings;
    const begunMs = this.#host.monotonicMs() - timeoutMs;
    const outage = this.#outage && this.#outage.at > begunMs ? this.#outage : undefined;
    if (!outage && this.#limited && this.#limited.untilMs > begunMs) return this.#limited.error;

    const cause = outage?.message ?? this.#slowness;
    return new MintError('STORE_UNAVAILABLE', `Key "${key}" got no answer within ${timeoutMs} ms. ${cause}`);
  }

  /** Fails the requests in flight, and later ones. */
  close(): void {
    this.#closed = true;
    for (const fail of this.#inFlight) fail(closed());
  }

  /** Fails the requests in flight, whose replies other copies of this process may get too, and drops the connections. */
  afterSnapshot(): void {
    this.#outage = undefined;
    this.#limited = undefined;
    for (const sockets of this.#sockets) sockets.drop();
    for (const fail of this.#inFlight) fail(new Interrupted());
  }

  /** Two clusters count apart, and so give the same IDs. A reply that names no cluster is trusted. */
  #requireSameCluster(base: string, id: string | null): void {
    const first = this.#cluster;
    if (!first || id === null || id === first.id) return;
    throw new MintError(
      'STORE_MISMATCH',
      `${base} answered from another store (cluster ${id}) than ${first.base} did at first (cluster ${first.id}). ` +
        'Their IDs would repeat each other, so the reply was refused. Give every server, also behind a load balancer, ' +
        'the store that has been in use, and restore that store if it was lost.',
    );
  }

  /** Timers run before sockets are read, so after a busy spell the reply may be waiting already. */
  #after(ms: number, action: () => void): () => void {
    let live = true;
    const cancel = this.#host.after(ms, () => void this.#host.turn().then(() => live && action()), 'foreground');
    return () => {
      live = false;
      cancel();
    };
  }

  /** It rejects only with a `MintError`, which has no `cause`, as that could hold the request's headers. */
  async #ask<T>(
    { base, authorization, secrets }: Server,
    { path, body, headers, read, readLine }: Post<T>,
    signal: AbortSignal,
  ): Promise<T> {
    const { fetch } = this.#settings;
    let retryAfter: string | null = null;
    try {
      const response = await fetch(base + path, {
        method: 'POST',
        headers: {
          ...headers,
          accept: 'application/json',
          ...(authorization && { authorization }),
          ...(body && { 'content-type': 'application/json' }),
        },
        body: body && JSON.stringify(body),
        // A redirect can turn a POST into a GET, which a cache may answer with IDs that it has given before.
        redirect: 'manual',
        signal,
      });
      retryAfter = response.headers.get('retry-after');
      const cluster = response.headers.get(CLUSTER_HEADER);
      const accept = <Value>(text: string, check: (reply: unknown) => Value): Value => {
        const reply = parseJson(text);
        this.#requireSameCluster(base, cluster);
        if (!response.ok || reply === undefined) {
          throw problemOf(reply) ?? new Error(`HTTP ${response.status}, which is not a reply of idmint`);
        }
        const value = check(reply);
        if (cluster !== null) this.#cluster ??= { id: cluster, base };
        return value;
      };

      if (!readLine || !response.ok) return accept(await response.text(), read);
      for await (const line of linesOf(response)) if (signal.aborted || accept(line, readLine)) break;
      return read(undefined);
    } catch (error) {
      const hide = (text: string): string =>
        secrets.reduce((rest, secret) => (secret ? rest.replaceAll(secret, '***') : rest), text);
      if (hasCode(error, 'RATE_LIMITED'))
        throw new RateLimited(hide(error.message), Math.max(1, Number(retryAfter) || 1));
      if (error instanceof MintError && error.code !== 'STORE_UNAVAILABLE')
        throw new MintError(error.code, hide(error.message));
      const reason = messageOf((error as Error)?.cause ?? error);
      throw new MintError('STORE_UNAVAILABLE', `${base}: ${hide(reason).replace(/\.?$/, '.')}`);
    }
  }
}

/** The whole lines of a body, as they arrive. */
async function* linesOf(response: Response): AsyncGenerator<string> {
  // The user's own `fetch` may give no web stream, as node-fetch does not.
  if (!response.body?.getReader) return yield* (await response.text()).split('\n').slice(0, -1);

  const decoder = new TextDecoder();
  const reader = response.body.getReader();
  let rest = '';
  try {
    for (let chunk = await reader.read(); !chunk.done; chunk = await reader.read()) {
      const lines = (rest + decoder.decode(chunk.value, { stream: true })).split('\n');
      rest = lines.pop() as string;
      yield* lines;
    }
  } finally {
    // Reading the end frees the connection. Nobody waits for that, as a Worker may cancel it once the calls are answered.
    reader.read().catch(() => undefined);
  }
}

/** No copy of this process draws the same. */
export function newNonce(): string {
  return newToken(12);
}

/** A reply that a proxy has kept from another request would give again what that request was given. */
export function requireEcho(reply: unknown, nonce: string): unknown {
  if (Object(reply).nonce === nonce) return reply;
  throw new Error("its reply does not echo the request's nonce, so it may be an old one");
}

function parseJson(text: string): unknown {
  try {
    return JSON.parse(text);
  } catch {
    return undefined;
  }
}

/** The error that a server's problem document stands for. */
export function problemOf(reply: unknown): MintError | undefined {
  const { code, detail, retryAfter } = Object(reply) as Record<string, unknown>;
  // That is the server's state, and must not read as the client's.
  if (code === 'CLOSED') return new MintError('STORE_UNAVAILABLE', 'The server is stopping.');
  if (!isErrorCode(code) || typeof detail !== 'string') return undefined;
  return code === 'RATE_LIMITED' ? new RateLimited(detail, Number(retryAfter) || 1) : new MintError(code, detail);
}

function mostTelling(asked: Map<Server, MintError | undefined>, timeoutMs: number): MintError {
  const reasons = Array.from(asked, ([{ base }, error]) => error?.message ?? `${base}: silent for ${timeoutMs} ms.`);
  return (
    [...asked.values()].find((error) => error && error.code !== 'STORE_UNAVAILABLE') ??
    new MintError('STORE_UNAVAILABLE', `${reasons.join(' ')} ${ADVICE}`)
  );
}
