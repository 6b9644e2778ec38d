import { hasCode, httpStatus, MintError, messageOf } from '../core/errors.js';
import { readMap } from '../core/fields.js';
import { AHEAD_HEADER } from '../core/protocol.js';
import type { Context } from '../minting/context.js';
import { Batcher } from '../runtime/batcher.js';
import { Slots } from '../runtime/slots.js';
import { newNonce, type Post, problemOf, requireEcho, type Servers } from './servers.js';
import { Setback } from './setback.js';

const MOST_BATCHED = 256;
/** A request for more IDs goes alone, so that a batch stays within what a server gives in one reply. */
const MOST_IDS_IN_A_BATCH = 256;
/** A batch that takes longer no longer holds up the next, as one of its keys may be waiting for a database that hangs. */
const PROMPT_MS = 50;
/** Each request under way needs a socket. Thousands would exhaust both ends. */
const MOST_ALONE = 128;

/** A scope and parameters, as they are sent. */
export interface ArgumentTexts {
  scope?: string;
  params?: Record<string, string>;
}

/** A request as a batch carries it. */
export interface Fields extends ArgumentTexts {
  route: 'ids' | 'ranges';
  key: string;
  count: number;
  need?: number;
  after?: string;
  at?: string;
  ahead?: boolean;
}

export interface Request<T> {
  fields: Fields;
  /** Checks a reply. If it throws, the server has failed. */
  read(reply: unknown): T;
  /** Whether `read` would accept a reply that a proxy has replayed, so that only the nonce can tell. */
  needsNonce?: boolean;
  /** One that nobody waits for any more is not sent, and fails. */
  isWanted?(): boolean;
}

interface Call {
  request: Request<unknown>;
  resolve(value: unknown): void;
  reject(error: unknown): void;
  isSettled: boolean;
  /** What a server answered that another might not. */
  failure: MintError | undefined;
}

/** Sends requests for IDs and ranges. Those that wait together share a batch, whatever their keys and scopes. */
export class Requests {
  /** On while some server is older than 0.2.0, which knows neither batches nor nonces. */
  readonly oldServer: Setback;
  readonly #servers: Servers;
  readonly #context: Context;
  readonly #slots = new Map<string, Slots>();
  #batcher: Batcher<Call, undefined> | undefined;

  constructor(servers: Servers, context: Context) {
    this.#servers = servers;
    this.#context = context;
    this.oldServer = new Setback(context.host);
  }

  send<T>(request: Request<T>): Promise<T> {
    const { route, key, count } = request.fields;
    if (this.oldServer.isOn || (route === 'ids' && count > MOST_IDS_IN_A_BATCH)) return this.#sendAlone(request);

    return new Promise((resolve, reject) => {
      const call = { request, resolve, reject, isSettled: false, failure: undefined };
      this.#batcher ??= this.#newBatcher();
      this.#batcher.add(key, call as Call).catch(reject);
    });
  }

  #newBatcher(): Batcher<Call, undefined> {
    const { host, timeoutMs, background } = this.#context;
    // In a Worker, no request may wait for another's fetch, so each tick's calls keep to themselves.
    if (!background) {
      void host.turn().then(() => {
        this.#batcher = undefined;
      });
    }

    const send = (calls: Call[]): Promise<undefined[]> =>
      new Promise((resolve) => {
        const makeRoom = (): void => {
          cancel();
          resolve([]);
        };
        const cancel = host.after(PROMPT_MS, makeRoom, 'foreground');
        void this.#sendTogether(calls).then(makeRoom);
      });
    return new Batcher({ host, most: MOST_BATCHED, timeoutMs: () => timeoutMs, send });
  }

  /** Settles every call, and never rejects. */
  async #sendTogether(calls: Call[]): Promise<void> {
    for (const call of calls) if (call.request.isWanted?.() === false) settle(call, unwanted());
    const open = (): Call[] => calls.filter(({ isSettled }) => !isSettled);

    try {
      if (open().length > 1) await this.#servers.postAnew(() => batchOf(open()));
    } catch (error) {
      // A batch is refused whole by an old server, or if it is too long. Its requests may each be good.
      if (!hasCode(error, 'INVALID_ARGUMENT')) {
        const isOutage = hasCode(error, 'STORE_UNAVAILABLE');
        for (const call of open()) settle(call, (isOutage && call.failure) || (error as MintError));
      }
    }

    await Promise.all(open().map(({ request, resolve, reject }) => this.#sendAlone(request).then(resolve, reject)));
  }

  #sendAlone<T>(request: Request<T>): Promise<T> {
    const { key } = request.fields;
    const slots = this.#slots.get(key) ?? new Slots(this.#context.background ? MOST_ALONE : Number.POSITIVE_INFINITY);
    this.#slots.set(key, slots);

    return slots.run(async () => {
      if (request.isWanted?.() === false) throw unwanted();
      const hasNonce = request.fields.route === 'ranges' && (request.needsNonce || !this.oldServer.isOn);
      try {
        return await this.#servers.post(postOf(request, hasNonce ? newNonce() : undefined));
      } catch (error) {
        // Behind a load balancer, an old server may get a request before it gets a poll.
        if (!hasNonce || request.needsNonce || !hasCode(error, 'INVALID_ARGUMENT')) throw error;
        return this.#servers.post(postOf(request, undefined));
      }
    });
  }
}

/** The same for calls that pick the same counter and print the same text. */
export function textsOf(params: unknown, scope: string | undefined): ArgumentTexts {
  const given = [...readMap(params ?? {})].sort(([a], [b]) => (a < b ? -1 : 1));
  const texts = given.map(([name, value]) => [name, value instanceof Date ? value.toISOString() : `${value}`]);
  return { scope, params: texts.length > 0 ? Object.fromEntries(texts) : undefined };
}

function postOf<T>({ fields, read }: Request<T>, nonce: string | undefined): Post<T> {
  const { route, key, ahead, params = {}, ...others } = fields;
  const named = Object.entries(params).map(([name, value]) => [`param.${name}`, value]);
  const pairs = [...Object.entries({ ...others, nonce }), ...named].filter(([, value]) => value !== undefined);
  const query = pairs.map(([name, value]) => `${name}=${encodeURIComponent(`${value}`)}`).join('&');
  return {
    path: `/v1/${route}/${encodeURIComponent(key)}?${query}`,
    headers: ahead ? { [AHEAD_HEADER]: '1' } : undefined,
    read: (reply) => read(nonce ? requireEcho(reply, nonce) : reply),
  };
}

/** One server's try. It has failed if it leaves any call unsettled, and the next server is asked for only those. */
function batchOf(calls: Call[]): Post<void> {
  const nonce = newNonce();
  let reason = 'its reply ended early';

  function hear(call: Call, reply: unknown): void {
    const problem = problemOf(reply);
    if (problem && httpStatus(problem.code) < 500) settle(call, problem);
    else if (problem) {
      reason = problem.message;
      if (problem.code !== 'STORE_UNAVAILABLE') call.failure = problem;
    } else {
      call.resolve(call.request.read(reply));
      call.isSettled = true;
    }
  }

  return {
    path: '/v1/batch',
    body: { nonce, requests: calls.map(({ request }) => request.fields) },
    readLine(line) {
      const { answers } = requireEcho(line, nonce) as { answers: [index: number, reply: unknown][] };
      for (const [index, reply] of answers) {
        const call = calls[index];
        try {
          if (call && !call.isSettled) hear(call, reply);
        } catch (error) {
          // The answers after it are good, and to ask for them again would skip their numbers.
          reason = messageOf(error);
        }
      }
      return calls.every(({ isSettled }) => isSettled);
    },
    read() {
      if (calls.some(({ isSettled }) => !isSettled)) throw new Error(reason);
    },
  };
}

function settle(call: Call, error: MintError): void {
  call.isSettled = true;
  call.reject(error);
}

function unwanted(): MintError {
  return new MintError('STORE_UNAVAILABLE', 'The call ran out of time before it could be sent.');
}
