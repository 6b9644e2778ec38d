import { readFileSync } from 'node:fs';
import type { Socket } from 'node:net';
import { getHeapStatistics } from 'node:v8';
import type { Logger } from '../../core/types/api.js';
import { Holder, Party } from './holder.js';

/** The rest of the heap is for the engine, and for garbage that has not been collected yet. */
const SHARE_OF_HEAP = 0.4;
const MAX_BYTES = 2 ** 30;
/** The rest of the files that a process may open are for the store and the log. */
const SHARE_OF_FILES = 0.9;
/** Connections are closed until this share is left, so that the next byte does not start another search. */
const AFTER_SHEDDING = 0.95;
/** Connections whose loads differ by less count as equal, so that one small request marks nobody out. */
const LOAD_STEP = 2 ** 14;

const SWEEP_MS = 1000;
const LOGIN_MS = 10_000;
/** How long a connection may take none of its reply, and how long while its party is heavy. */
const STALL_MS = 60_000;
const HEAVY_STALL_MS = 3000;

type Reason = 'the budget was spent' | 'no login or request came' | 'replies were not being read';

interface Size {
  bytes: number;
  connections: number;
}

/**
 * All the memory that callers make one worker hold, over every port.
 *
 * 1. Each connection is a `Holder`, and belongs to a `Party`: a token, the anonymous callers, or the strangers.
 * 2. Work that goes on when its connection closes is counted by `count`. Each kind of it keeps to a share of `bytes`.
 * 3. When the sum passes the budget, the party that holds most loses connections, those that hold most first.
 */
export class Budget {
  readonly bytes: number;
  readonly strangers = new Party('strangers', false);
  readonly #connections: number;
  readonly #logger: Logger;
  readonly #anonymous = new Party('anonymous', false);
  readonly #byToken = new Map<string, Party>();
  readonly #holders = new Set<Holder>();
  readonly #bySocket = new WeakMap<Socket, Holder>();
  /** What was closed since the last sweep. It is logged then, so that a flood cannot fill the log. */
  readonly #closings = new Map<string, { reason: Reason; caller: string; connections: number }>();
  readonly #sweeps = setInterval(() => this.#sweep(), SWEEP_MS).unref();
  #spent = 0;

  constructor(logger: Logger, { bytes, connections }: Size = sizeForThisProcess()) {
    this.#logger = logger;
    this.bytes = bytes;
    this.#connections = connections;
  }

  /** Counts a new connection as a stranger's, until it closes. `bytes` is what it holds for merely being open. */
  open(tcp: Socket, bytes: number): Holder {
    const holder = new Holder(this, tcp, bytes);
    this.#holders.add(holder);
    tcp.once('close', () => this.#forget(holder));
    this.count(bytes);
    return holder;
  }

  /** For a socket that was attached. Once the connection has closed, its holder counts nothing. */
  holderOf(socket: Socket): Holder {
    return this.#bySocket.get(socket) as Holder;
  }

  /** Names the socket that carries a holder's requests: the TCP socket, or the TLS socket above that. */
  attach(holder: Holder, socket: Socket): void {
    holder.socket = socket;
    this.#bySocket.set(socket, holder);
    socket.on('drain', () => holder.count());
  }

  /** The party of a token's name, or of the callers who are let in with none. */
  partyOf(name: string | undefined): Party {
    if (name === undefined) return this.#anonymous;
    const party = this.#byToken.get(name) ?? new Party(`token ${name}`, true);
    this.#byToken.set(name, party);
    return party;
  }

  /** Counts memory, or gives it back if `bytes` is negative. To make room, it may close any connection. */
  count(bytes: number): void {
    this.#spent += bytes;
    if (bytes > 0 && this.#isPast(1)) this.#shed();
  }

  /** A heavy party's batches wait, and its connections have less time to read. */
  isHeavy(party: Party): boolean {
    return party.load > this.bytes / 4;
  }

  close(): void {
    clearInterval(this.#sweeps);
  }

  #isPast(share: number): boolean {
    return this.#spent > this.bytes * share || this.#holders.size > this.#connections * share;
  }

  #shed(): void {
    const parties = [this.strangers, this.#anonymous, ...this.#byToken.values()];
    const lines = new Map<Party, Holder[]>();
    while (this.#isPast(AFTER_SHEDDING)) {
      const party = parties.reduce((most, each) => (each.burden > most.burden ? each : most));
      const line = lines.get(party) ?? lastToPayFirst(party.holders);
      lines.set(party, line);
      const holder = line.pop();
      if (!holder) return;
      this.#evict(holder, 'the budget was spent');
    }
  }

  #sweep(): void {
    for (const holder of this.#holders) {
      holder.notePassing(SWEEP_MS);
      const stallMs = this.isHeavy(holder.party) ? HEAVY_STALL_MS : STALL_MS;
      if (holder.unknownMs > LOGIN_MS) this.#evict(holder, 'no login or request came');
      else if (holder.stalledMs >= stallMs) this.#evict(holder, 'replies were not being read');
    }

    for (const closing of this.#closings.values()) this.#logger.warn(closing, 'closed connections');
    this.#closings.clear();
  }

  #evict(holder: Holder, reason: Reason): void {
    const caller = holder.party.name;
    const closing = this.#closings.get(reason + caller) ?? { reason, caller, connections: 0 };
    closing.connections++;
    this.#closings.set(reason + caller, closing);

    this.#forget(holder);
    holder.socket.destroy();
    holder.onEvicted?.();
  }

  #forget(holder: Holder): void {
    if (this.#holders.delete(holder)) this.#spent -= holder.close();
  }
}

/** The first to pay holds most. Among equals it has been quiet for longest, and among those it came first. */
function lastToPayFirst(holders: Set<Holder>): Holder[] {
  const stepsOf = ({ load }: Holder): number => Math.floor(load / LOAD_STEP);
  return [...holders].reverse().sort((a, b) => stepsOf(a) - stepsOf(b) || a.quietMs - b.quietMs);
}

function sizeForThisProcess(): Size {
  const bytes = Math.min(getHeapStatistics().heap_size_limit * SHARE_OF_HEAP, MAX_BYTES);
  // Node has no call that tells the limit on open files.
  const limits = process.platform === 'linux' ? readFileSync('/proc/self/limits', 'utf8') : '';
  const files = Number(/^Max open files +(\d+)/m.exec(limits)?.[1] ?? Number.POSITIVE_INFINITY);
  return { bytes, connections: files * SHARE_OF_FILES };
}
