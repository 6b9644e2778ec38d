import type { Socket } from 'node:net';
import type { Holder } from '../budget/holder.js';
import type { Service } from '../service.js';
import { CommandReader, ProtocolError } from './reader.js';
import { failure, joined, type Reply } from './replies.js';
import type { Session } from './session.js';

/** A batch ends at this many commands, or bytes of replies. */
const BATCH_COMMANDS = 1024;
const BATCH_BYTES = 2 ** 17;
/** While many requests wait for the store, a batch also ends this many replies after the first that has to wait. */
const CROWDED_WAITS = 16;
/** The memory of a reply that waits. */
const WAIT_BYTES = 512;
/** More input than this takes turns with that of other connections. */
const SMALL_INPUT_BYTES = 2048;
/** A paused socket still reads one chunk. */
const CHUNK_BYTES = 2 ** 16;
/** Closing with unread input would reset the connection, and could take the last replies with it. */
const LINGER_MS = 1000;

/**
 * One client's socket. Commands are run in batches, each answered with one write, or two if some have to wait.
 * While a batch waits for the store or for the client to read, no more is run, and at most one more chunk is taken.
 */
export class Connection {
  readonly #socket: Socket;
  readonly #session: Session;
  readonly #service: Service;
  readonly #holder: Holder;
  readonly #reader = new CommandReader();
  #busy = false;
  #waitingBytes = 0;
  /** What the budget has been told that this holds. */
  #bytes = 0;
  /** No more input is taken; what was read is still answered. */
  #closing = false;

  constructor(service: Service, holder: Holder, session: Session) {
    const { socket } = holder;
    this.#service = service;
    this.#holder = holder;
    this.#socket = socket;
    this.#session = session;
    holder.onEvicted = () => {
      this.#reader.clear();
      session.abandon();
    };
    socket.on('end', () => this.close());
    socket.on('data', (chunk: Buffer) => {
      if (this.#closing || session.ended || socket.destroyed) return;
      this.#reader.push(chunk);
      if (this.#busy) socket.pause();
      else this.#serveSoon(this.#reader.bytes > SMALL_INPUT_BYTES);
      this.#count();
    });
  }

  close(): void {
    this.#closing = true;
    if (!this.#busy) this.#serve();
  }

  /** Every connection is read before any is answered, which wakes the clients less often. */
  #serveSoon(isLong: boolean): void {
    this.#busy = true;
    if (isLong) this.#service.turns.add(this.#holder, this.#resume);
    else setImmediate(this.#resume);
  }

  readonly #resume = (): void => {
    this.#busy = false;
    this.#serve();
  };

  #serve(): void {
    const [socket, session] = [this.#socket, this.#session];
    if (!socket.writable) return;
    let ready = '';
    const later: Reply[] = [];
    let laterBytes = 0;
    let more = true;
    const mostWaits = this.#service.waiting.crowded ? CROWDED_WAITS : BATCH_COMMANDS;
    for (let i = 0; i < BATCH_COMMANDS && ready.length + laterBytes < BATCH_BYTES && later.length < mostWaits; i++) {
      const reply = session.ended ? undefined : this.#answerNext();
      more = reply !== undefined;
      if (reply === undefined) break;
      if (typeof reply === 'string' && later.length === 0) ready += reply;
      else {
        later.push(reply);
        laterBytes += typeof reply === 'string' ? reply.length : 0;
      }
    }

    if (ready) socket.write(ready, 'latin1');
    this.#waitingBytes = later.length * WAIT_BYTES + laterBytes;
    if (later.length > 0) {
      this.#busy = true;
      void joined(later).then((text) => {
        if (socket.writable) socket.write(text, 'latin1');
        this.#waitingBytes = 0;
        this.#count();
        this.#carryOn(more);
      });
    } else if (more || socket.writableNeedDrain) this.#carryOn(more);
    else if (this.#closing || session.ended) hangUp(socket);
    else if (socket.isPaused()) socket.resume();
    this.#count();
  }

  #count(): void {
    const input = this.#reader.bytes + (this.#socket.isPaused() ? CHUNK_BYTES : 0);
    const before = this.#bytes;
    this.#bytes = input + this.#session.bytes + this.#waitingBytes;
    this.#holder.count(this.#bytes - before);
  }

  #answerNext(): Reply | undefined {
    try {
      const words = this.#session.nextExecuted() ?? this.#reader.next(this.#session.limits);
      return words && this.#session.answer(words);
    } catch (error) {
      if (!(error instanceof ProtocolError)) throw error;
      this.#session.ended = true;
      return failure('ERR', `Protocol error: ${error.message}`);
    }
  }

  /** With `more` to run, other connections get their turn first. */
  #carryOn(more: boolean): void {
    this.#busy = true;
    if (this.#socket.writableNeedDrain) this.#socket.once('drain', () => this.#carryOn(more));
    else if (more || this.#reader.bytes > SMALL_INPUT_BYTES) this.#serveSoon(true);
    else this.#resume();
  }
}

/** Ends a connection after what was written. */
function hangUp(socket: Socket): void {
  socket.once('finish', () => {
    const timer = setTimeout(() => socket.destroy(), LINGER_MS);
    socket.once('close', () => clearTimeout(timer));
  });
  socket.end().resume();
}
