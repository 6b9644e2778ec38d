import type { IncomingMessage, ServerResponse } from 'node:http';
import type { Socket } from 'node:net';
import type { Service } from '../service.js';

/** A connection with more requests than this behind an unsent reply is closed. */
const MAX_WAITING = 1000;
/** How much memory of pipelined requests one turn of the event loop may read, over all connections. */
const MAX_BYTES_IN_A_TURN = 16 * 2 ** 20;
/** The memory of a parsed request with its response, and of one header. Both are measured, and rounded up. */
const REQUEST_BYTES = 2048;
const HEADER_BYTES = 128;
/** Node stops reading a body that nobody takes before it holds this much. */
const UNREAD_BODY_BYTES = 2 ** 17;

export type Answer = (request: IncomingMessage, response: ServerResponse) => void;

/** How many requests of one connection wait for an earlier reply to be sent. */
interface Backlog {
  requests: number;
}

/**
 * Answers each of a connection's requests once the reply before it has been sent, so that a connection holds one reply
 * at most. Left to itself, Node would answer all pipelined requests at once, and keep every reply until it is read.
 */
export class Pipelines {
  readonly #service: Service;
  readonly #backlogs = new Map<Socket, Backlog>();
  #bytesInThisTurn = 0;

  constructor(service: Service) {
    this.#service = service;
  }

  open(socket: Socket): void {
    this.#backlogs.set(socket, { requests: 0 });
    socket.once('close', () => this.#backlogs.delete(socket));
  }

  /** Calls `answer`, now or in the request's turn. */
  accept(request: IncomingMessage, response: ServerResponse, answer: Answer): void {
    // Node gives a response its socket once all replies before it are sent.
    if (response.socket) answer(request, response);
    else this.#postpone(request, response, answer);
  }

  #postpone(request: IncomingMessage, response: ServerResponse, answer: Answer): void {
    const { budget, turns, logger } = this.#service;
    const { socket } = request;
    const backlog = this.#backlogs.get(socket);
    const bytes = memoryOf(request);
    this.#countInThisTurn(bytes);
    if (!backlog || socket.destroyed) return;

    if (backlog.requests === MAX_WAITING) {
      logger.warn({ limit: MAX_WAITING }, 'closed a connection that pipelined too many requests');
      socket.destroy();
      return;
    }

    const holder = budget.holderOf(socket);
    backlog.requests++;
    holder.count(bytes);
    // A caller may close its side after its last request. If Node read that far, it would drop those that wait.
    if (backlog.requests === 1) setImmediate(() => backlog.requests > 0 && socket.pause());

    const takeTurn = (): void => {
      backlog.requests--;
      holder.count(-bytes);
      if (backlog.requests === 0) socket.resume();
      if (socket.writable) answer(request, response);
    };
    response.once('socket', () => turns.add(holder, takeTurn));
  }

  /**
   * Pauses every connection once a turn has read too much. To close the senders is not enough: Node still parses all
   * that it has read from each, some 3,000 requests, and frees them only when the turn of the event loop ends. A
   * hundred such senders would overflow a heap of 256 MB.
   */
  #countInThisTurn(bytes: number): void {
    const before = this.#bytesInThisTurn;
    this.#bytesInThisTurn += bytes;
    if (before === 0) setImmediate(() => this.#endTurn());
    if (before > MAX_BYTES_IN_A_TURN || this.#bytesInThisTurn <= MAX_BYTES_IN_A_TURN) return;
    for (const socket of this.#backlogs.keys()) socket.pause();
  }

  #endTurn(): void {
    const allArePaused = this.#bytesInThisTurn > MAX_BYTES_IN_A_TURN;
    this.#bytesInThisTurn = 0;
    if (!allArePaused) return;
    for (const [socket, backlog] of this.#backlogs) if (backlog.requests === 0) socket.resume();
  }
}

function memoryOf({ url = '', rawHeaders, headers }: IncomingMessage): number {
  const headerBytes = rawHeaders.reduce((sum, text) => sum + text.length + HEADER_BYTES / 2, 0);
  const bodyBytes = headers['transfer-encoding'] ? UNREAD_BODY_BYTES : Number(headers['content-length'] ?? 0);
  return REQUEST_BYTES + url.length + headerBytes + Math.min(bodyBytes, UNREAD_BODY_BYTES);
}
