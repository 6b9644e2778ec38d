import { MintError } from '../core/errors.js';

/** All that the buffers and the ledger take from the machine, so that a simulation can stand in for it. */
export interface Host {
  /** Never goes back. Only differences mean anything. */
  monotonicMs(): number;
  /** Only checked and reported. No ID is made from it. */
  wallMs(): number;
  /** Runs `action` once, later. Returns a function that cancels it. */
  after(ms: number, action: () => void, keepAlive: boolean): () => void;
  /** Resolves once the event loop has had a turn. */
  turn(): Promise<void>;
  /** In [0, 1). Not for secrets. */
  random(): number;
  /** Unguessable bytes, in hex. */
  token(bytes: number): string;
}

// Captured now, so that fake timers in a user's unit tests cannot hang a call.
const { setTimeout, clearTimeout, performance } = globalThis;
// Browsers and edge runtimes, where the client runs, have no setImmediate and no unref.
const defer: (action: () => void) => unknown = globalThis.setImmediate ?? setTimeout;

export const systemHost: Host = {
  monotonicMs: () => performance.now(),
  wallMs: () => Date.now(),
  after(ms, action, keepAlive) {
    const timer = setTimeout(action, Math.ceil(ms));
    if (!keepAlive) timer.unref?.();
    return () => clearTimeout(timer);
  },
  turn: () => new Promise((resolve) => defer(resolve)),
  random: Math.random,
  token: (bytes) =>
    Array.from(crypto.getRandomValues(new Uint8Array(bytes)), (byte) => byte.toString(16).padStart(2, '0')).join(''),
};

export function sleep(host: Host, ms: number): Promise<void> {
  return new Promise((resolve) => host.after(ms, resolve, true));
}

/**
 * Settles as `work` does, or rejects with STORE_UNAVAILABLE after `ms`; a later outcome is dropped.
 * It keeps the process alive meanwhile, so sockets need not.
 */
export function deadline<T>(host: Host, ms: number, work: Promise<T>, what = 'The store'): Promise<T> {
  return new Promise((resolve, reject) => {
    const expire = (): void =>
      reject(new MintError('STORE_UNAVAILABLE', `${what} did not answer within ${Math.round(ms)} ms.`));
    // Timers run before sockets are read, so after a busy spell the reply may be waiting already.
    const cancel = host.after(ms, () => void host.turn().then(expire), true);
    work.then(
      (value) => {
        cancel();
        resolve(value);
      },
      (error: unknown) => {
        cancel();
        reject(error);
      },
    );
  });
}

/** Runs `work` on each item, `width` at a time, and stops at the first failure. */
export async function inParallel<T>(
  items: Iterable<T>,
  width: number,
  work: (item: T) => Promise<unknown>,
): Promise<void> {
  const queue = items[Symbol.iterator]();
  let failed = false;
  const worker = async (): Promise<void> => {
    try {
      for (let item = queue.next(); !item.done && !failed; item = queue.next()) await work(item.value);
    } catch (error) {
      failed = true;
      throw error;
    }
  };
  await Promise.all(Array.from({ length: width }, worker));
}

/** Callers who arrive during one run of `work` share the next, so each gets a run that began after its call. */
export function shared(work: () => Promise<void>): () => Promise<void> {
  let running: Promise<void> | undefined;
  let queued: Promise<void> | undefined;
  const start = (): Promise<void> => {
    queued = undefined;
    running = work().finally(() => {
      running = undefined;
    });
    return running;
  };
  return () => {
    if (running) queued ??= running.then(start, start);
    return queued ?? start();
  };
}
