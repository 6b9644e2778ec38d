import type { Socket } from 'node:net';
import type { Caller } from '../access.js';

/**
 * What a party with no token holds counts this many times, so it pays first. It cannot be made to pay always, as every
 * new connection is a stranger's for a moment, and one token could then keep all others from connecting.
 */
const WEIGHT_WITH_NO_TOKEN = 4;

/** The connections of one caller, as far as the server can tell callers apart. */
export class Party {
  readonly name: string;
  readonly holders = new Set<Holder>();
  /** The sums of its holders' figures. */
  base = 0;
  load = 0;
  readonly #weight: number;

  constructor(name: string, hasToken: boolean) {
    this.name = name;
    this.#weight = hasToken ? 1 : WEIGHT_WITH_NO_TOKEN;
  }

  get burden(): number {
    return (this.base + this.load) * this.#weight;
  }

  add(holder: Holder): void {
    this.holders.add(holder);
    this.base += holder.base;
    this.load += holder.load;
  }

  remove(holder: Holder): void {
    this.holders.delete(holder);
    this.base -= holder.base;
    this.load -= holder.load;
  }
}

/** What a holder needs of the budget. */
interface Books {
  readonly strangers: Party;
  partyOf(name: string | undefined): Party;
  count(bytes: number): void;
}

/** What one connection holds, and how long it has kept the server waiting. */
export class Holder {
  readonly tcp: Socket;
  socket: Socket;
  party: Party;
  /** The bytes that it holds for being open, and those that it holds besides. */
  readonly base: number;
  load = 0;
  /** While this is true, `unknownMs` runs towards the deadline for logging in. */
  mustLogIn = true;
  unknownMs = 0;
  /** How long no byte has gone either way. */
  quietMs = 0;
  /** How long it has taken none of a reply. */
  stalledMs = 0;
  /** Lets go of its memory at once. A closed socket is freed only at the end of the event loop's turn. */
  onEvicted: (() => void) | undefined;
  readonly #budget: Books;
  #unsent = 0;
  #bytesRead = 0;
  #bytesSent = 0;
  #closed = false;

  constructor(budget: Books, tcp: Socket, base: number) {
    this.#budget = budget;
    this.tcp = tcp;
    this.socket = tcp;
    this.base = base;
    this.party = budget.strangers;
    this.party.add(this);
  }

  get isStranger(): boolean {
    return this.party === this.#budget.strangers;
  }

  /** Undefined makes it a stranger's again. */
  belongTo(caller: Pick<Caller, 'name'> | undefined): void {
    const party = caller ? this.#budget.partyOf(caller.name) : this.#budget.strangers;
    if (party === this.party || this.#closed) return;
    this.party.remove(this);
    this.party = party;
    party.add(this);
  }

  /** Adds `bytes`, which may be negative, and counts the unsent replies again. It may close any connection. */
  count(bytes = 0): void {
    const unsent = this.socket.writableLength;
    const change = bytes + unsent - this.#unsent;
    if (change === 0 || this.#closed) return;
    this.#unsent = unsent;
    this.load += change;
    this.party.load += change;
    this.#budget.count(change);
  }

  notePassing(ms: number): void {
    const { bytesRead } = this.socket;
    const bytesSent = bytesSentBy(this.tcp);
    const hasSent = bytesSent !== this.#bytesSent;
    this.unknownMs = this.mustLogIn ? this.unknownMs + ms : 0;
    this.quietMs = hasSent || bytesRead !== this.#bytesRead ? 0 : this.quietMs + ms;
    this.stalledMs = hasSent || this.socket.writableLength === 0 ? 0 : this.stalledMs + ms;
    this.#bytesRead = bytesRead;
    this.#bytesSent = bytesSent;
    this.count();
  }

  /** Returns the bytes that it held. */
  close(): number {
    this.#closed = true;
    this.party.remove(this);
    return this.base + this.load;
  }
}

/** A socket's own figures move only when a whole write ends, which a slow reader may take minutes over. */
function bytesSentBy(tcp: Socket): number {
  const { _handle: handle } = tcp as { _handle?: { bytesWritten: number; writeQueueSize: number } | null };
  return handle ? handle.bytesWritten - handle.writeQueueSize : 0;
}
