import { closed, hasCode, httpStatus, isErrorCode, MintError, messageOf } from '../core/errors.js';
import { type Host, sleep } from '../minting/host.js';
import type { Server, Settings } from './options.js';

export interface Post<T> {
  path: string;
  body?: object;
  /** Checks a reply. If it throws, the server has failed. */
  read(reply: unknown): T;
  /** The most to wait for one server before asking the next as well. */
  patienceMs?: number;
}

const LONGEST_PAUSE_MS = 500;
const ADVICE = 'Check that the servers are running and that urls is right.';

/** The servers as one: a request goes to the one that last worked, and on to the others. */
export class Servers {
  readonly #settings: Settings;
  readonly #host: Host;
  readonly #inFlight = new Set<() => void>();
  #preferred = 0;
  /** Why the last request got no answer; undefined if it got one. */
  #failure: MintError | undefined;
  #closed = false;

  constructor(settings: Settings, host: Host) {
    this.#settings = settings;
    this.#host = host;
  }

  /**
   * Asks each server at most once, within `timeoutMs`. One that is silent for its share of that time is joined by the
   * next rather than cut off, as it may only be slow. The first answer wins, and what the others reserved is a gap.
   */
  post<T>(request: Post<T>): Promise<T> {
    if (this.#closed) return Promise.reject(closed());
    const { servers, timeoutMs } = this.#settings;
    const shareMs = Math.min(timeoutMs / (servers.length + 1), request.patienceMs ?? timeoutMs);
    const first = this.#preferred;
    const abort = new AbortController();
    const asked = new Map<Server, MintError | undefined>();
    return new Promise((resolve, reject) => {
      let cancelShare: (() => void) | undefined;
      const finish = (settle: () => void): void => {
        if (!this.#inFlight.delete(onClose)) return;
        cancelShare?.();
        cancelDeadline();
        if ([...asked.values()].includes(undefined)) abort.abort();
        settle();
      };
      const onClose = (): void => finish(() => reject(closed()));
      const giveUp = (): void =>
        finish(() => {
          this.#failure = mostTelling(asked, timeoutMs);
          reject(this.#failure);
        });
      const askNext = (): void => {
        cancelShare?.();
        if (asked.size === servers.length || !this.#inFlight.has(onClose)) return;
        const index = (first + asked.size) % servers.length;
        const server = servers[index] as Server;
        const answered = (settle: () => void): void => {
          asked.delete(server);
          finish(() => {
            if (this.#preferred === first) this.#preferred = index;
            this.#failure = undefined;
            settle();
          });
        };
        asked.set(server, undefined);
        cancelShare = this.#after(shareMs, askNext);
        this.#ask(server, request, abort.signal).then(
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
      this.#inFlight.add(onClose);
      askNext();
    });
  }

  /** The wait before another try, after `failures` in a row. */
  pause(failures: number): Promise<void> {
    return sleep(this.#host, Math.min(10 * 2 ** failures, LONGEST_PAUSE_MS) * (1 - this.#host.random() / 2));
  }

  /** The error for a call that has run out of time. */
  timedOut(key: string): MintError {
    const { servers, timeoutMs } = this.#settings;
    const cause = this.#failure?.message ?? `${servers.map(({ base }) => base).join(', ')}: too slow. ${ADVICE}`;
    return new MintError('STORE_UNAVAILABLE', `Key "${key}" got no answer within ${timeoutMs} ms. ${cause}`);
  }

  /** Fails the requests in flight, and later ones. */
  close(): void {
    this.#closed = true;
    for (const end of this.#inFlight) end();
  }

  /** Timers run before sockets are read, so after a busy spell the reply may be waiting already. */
  #after(ms: number, action: () => void): () => void {
    let live = true;
    const cancel = this.#host.after(ms, () => void this.#host.turn().then(() => live && action()), true);
    return () => {
      live = false;
      cancel();
    };
  }

  /** It rejects only with a `MintError`, which has no `cause`, as that could hold the request's headers. */
  async #ask<T>(
    { base, authorization, secrets }: Server,
    { path, body, read }: Post<T>,
    signal: AbortSignal,
  ): Promise<T> {
    const { fetch } = this.#settings;
    try {
      const response = await fetch(base + path, {
        method: 'POST',
        headers: {
          accept: 'application/json',
          ...(authorization && { authorization }),
          ...(body && { 'content-type': 'application/json' }),
        },
        body: body && JSON.stringify(body),
        // A redirect can turn a POST into a GET, which a cache may answer with IDs that it has given before.
        redirect: 'manual',
        signal,
      });
      const reply = parseJson(await response.text());
      if (response.ok && reply !== undefined) return read(reply);
      throw problemOf(reply) ?? new Error(`HTTP ${response.status}, which is not a reply of idmint`);
    } catch (error) {
      const hide = (text: string): string =>
        secrets.reduce((rest, secret) => (secret ? rest.replaceAll(secret, '***') : rest), text);
      // CLOSED from a server means that it is stopping, not that this client is closed.
      if (error instanceof MintError && error.code !== 'CLOSED' && error.code !== 'STORE_UNAVAILABLE')
        throw new MintError(error.code, hide(error.message));
      const reason = hasCode(error, 'CLOSED') ? 'it is stopping' : messageOf((error as Error)?.cause ?? error);
      throw new MintError('STORE_UNAVAILABLE', `${base}: ${hide(reason).replace(/\.?$/, '.')}`);
    }
  }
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
  const { code, detail } = Object(reply) as Record<string, unknown>;
  return isErrorCode(code) && typeof detail === 'string' ? new MintError(code, detail) : undefined;
}

function mostTelling(asked: Map<Server, MintError | undefined>, timeoutMs: number): MintError {
  const reasons = Array.from(asked, ([{ base }, error]) => error?.message ?? `${base}: silent for ${timeoutMs} ms.`);
  return (
    [...asked.values()].find((error) => error && error.code !== 'STORE_UNAVAILABLE') ??
    new MintError('STORE_UNAVAILABLE', `${reasons.join(' ')} ${ADVICE}`)
  );
}
