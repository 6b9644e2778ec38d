import { MAX_RANGE_COUNT } from '../../engine/ranges.js';
import type { Holder } from '../budget/holder.js';
import type { Service } from '../service.js';
import type { Increments } from './increments.js';
import { Login } from './login.js';
import type { Limits } from './reader.js';
import { bulk, copyOf, failure, map, nothing, OK, type Reply } from './replies.js';

/** Before AUTH there is room for HELLO with a token and a name. */
const STRANGER: Limits = { bytes: 2048, words: 10 };
const CALLER: Limits = { bytes: 16_384, words: 64 };
const MAX_QUEUED = 10_000;
const MAX_QUEUED_BYTES = 2 ** 20;
/** The memory of a queued command besides its text. */
const QUEUED_BYTES = 32;
const MAX_NAME_BYTES = 512;
const LONG_NAME = failure('ERR', `a client name may have at most ${MAX_NAME_BYTES} bytes`);

/** Clients choose their commands by the version that the server reports. */
const REDIS_VERSION = '7.0.0';
const INFO = `# Server\r\nredis_version:${REDIS_VERSION}\r\nredis_mode:standalone\r\nserver_name:idmint\r\n\r
# Persistence\r\nloading:0\r\n\r\n# Replication\r\nrole:master\r\n`;

/** The fewest and the most words that follow each command. */
const ARITY = new Map(
  Object.entries<[number, number]>({
    INCR: [1, 1],
    INCRBY: [2, 2],
    SETNX: [2, 2],
    SET: [2, 5],
    EXPIRE: [2, 4],
    PEXPIRE: [2, 4],
    EXPIREAT: [2, 4],
    PEXPIREAT: [2, 4],
    PERSIST: [1, 1],
    AUTH: [1, 2],
    HELLO: [0, 6],
    PING: [0, 1],
    ECHO: [1, 1],
    SELECT: [1, 1],
    CLIENT: [1, CALLER.words],
    COMMAND: [0, CALLER.words],
    CONFIG: [1, CALLER.words],
    INFO: [0, CALLER.words],
    MULTI: [0, 0],
    EXEC: [0, 0],
    DISCARD: [0, 0],
    QUIT: [0, CALLER.words],
  }),
);
const EXPIRIES = ['EXPIRE', 'PEXPIRE', 'EXPIREAT', 'PEXPIREAT', 'PERSIST'];
const OPEN_TO_STRANGERS = ['AUTH', 'HELLO', 'QUIT'];
const NEVER_QUEUED = ['MULTI', 'EXEC', 'DISCARD', 'QUIT'];
/**
 * A web page can send an HTTP request to this port, with commands in its body. Such a request has one of these words
 * before its body, and the connection ends there.
 */
const HTTP = /^(POST$|HOST:)/;

const INTEGER = /^-?\d{1,19}$/;
const NOT_AN_INTEGER = failure('ERR', 'value is not an integer or out of range');
/** The options of a SET that only seeds: NX, with an expiry on either side of it or none. */
const ONLY_IF_ABSENT = /^(NX( (KEEPTTL|[EP]X(AT)? \d+))?|(KEEPTTL|[EP]X(AT)? \d+) NX)$/i;
const NO_SET = failure(
  'ERR',
  "SET is served only with NX, as it could lower a counter. Use the key's start, or see idmint keys advance --help.",
);

interface Transaction {
  /** Each as JSON, which is compact and keeps no chunk of input alive. */
  commands: string[];
  bytes: number;
  failed: boolean;
}

/** What the commands of one connection mean. */
export class Session {
  /** Set once no more commands may be run. */
  ended = false;
  readonly #service: Service;
  readonly #holder: Holder;
  readonly #id: number;
  readonly #login: Login;
  #protocol = 2;
  #name = '';
  #transaction: Transaction | undefined;
  /** What EXEC has yet to run, from last to first. It is run in batches, like any other input. */
  #executed: string[] = [];
  #queuedBytes = 0;

  constructor(service: Service, holder: Holder, id: number) {
    this.#service = service;
    this.#holder = holder;
    this.#id = id;
    this.#login = new Login(service);
    holder.mustLogIn = !this.#login.increments;
  }

  /** The memory that its commands have made it hold. */
  get bytes(): number {
    return this.#queuedBytes + (this.#login.increments?.bytes ?? 0);
  }

  /** The next command that EXEC has released. These come before any further input. */
  nextExecuted(): string[] | undefined {
    if (this.#executed.length === 0) return undefined;
    const text = this.#executed.pop() as string;
    this.#queuedBytes -= QUEUED_BYTES + text.length;
    return JSON.parse(text);
  }

  abandon(): void {
    this.ended = true;
    this.#transaction = undefined;
    this.#executed = [];
  }

  get limits(): Limits {
    return this.#login.increments ? CALLER : STRANGER;
  }

  answer(words: readonly string[]): Reply {
    const first = words[0] as string;
    if (this.#holder.isStranger && this.#login.increments) this.#admit(undefined);
    if (words.length === 2 && (first === 'INCR' || first === 'incr') && this.#login.increments && !this.#transaction) {
      return this.#login.increments.one(words[1] as string);
    }
    const [command, given] = [first.toUpperCase(), words.slice(1)];
    if (HTTP.test(command)) return this.#end('');
    const refusal = this.#refusal(command, given);
    const transaction = this.#transaction;
    // A reload may have removed its token. If the transaction stayed open, AUTH would only be queued.
    if (transaction && !this.#login.increments && (command === 'EXEC' || command === 'DISCARD')) {
      this.#finish('DISCARD');
      return refusal as string;
    }
    if (!transaction || (!refusal && NEVER_QUEUED.includes(command))) return refusal ?? this.#run(command, given);

    transaction.bytes += given.join().length;
    const full = transaction.commands.length >= MAX_QUEUED || transaction.bytes > MAX_QUEUED_BYTES;
    if (refusal || full) {
      transaction.failed = true;
      return refusal ?? failure('ERR', `MULTI takes at most ${MAX_QUEUED} commands and 1 MiB. Send fewer at a time.`);
    }
    const text = JSON.stringify(words);
    transaction.commands.push(text);
    this.#queuedBytes += QUEUED_BYTES + text.length;
    return '+QUEUED\r\n';
  }

  #refusal(command: string, words: string[]): string | undefined {
    if (!this.#login.increments && !OPEN_TO_STRANGERS.includes(command)) return this.#noAuth();
    const arity = ARITY.get(command);
    if (!arity) {
      // A stray line may be a token, so only what looks like a command is quoted.
      const quoted = /^[A-Z]{1,12}$/.test(command) ? ` '${command}'` : '';
      return failure(
        'ERR',
        `unknown command${quoted}. idmint serves INCR and INCRBY; to manage keys, see idmint keys --help.`,
      );
    }
    if (words.length < arity[0] || words.length > arity[1]) {
      return failure('ERR', `wrong number of arguments for '${command.toLowerCase()}' command`);
    }

    // These are refused before they are queued, so that their MULTI mints nothing.
    if (command === 'SET' && !ONLY_IF_ABSENT.test(words.slice(2).join(' '))) return NO_SET;
    return EXPIRIES.includes(command) ? this.#login.increments?.refusalToExpire(words[0] as string) : undefined;
  }

  #run(command: string, words: string[]): Reply {
    const [first = '', second = ''] = words;
    const increments = this.#login.increments as Increments;
    if (EXPIRIES.includes(command)) {
      return command === 'PERSIST' || INTEGER.test(second) ? increments.expire(first) : NOT_AN_INTEGER;
    }
    switch (command) {
      case 'INCR':
        return increments.one(first);
      case 'INCRBY': {
        const count = /^\d+$/.test(second) ? Number(second) : 0;
        if (count === 1) return increments.one(first);
        if (count > 1 && count <= MAX_RANGE_COUNT) return increments.run(first, count);
        return failure('ERR', `value is not an integer or out of range. Give 1 to ${MAX_RANGE_COUNT}.`);
      }
      case 'SETNX':
      case 'SET': {
        const notSet = command === 'SET' ? nothing(this.#protocol) : ':0\r\n';
        return INTEGER.test(second) ? increments.seed(first, BigInt(second), notSet) : NOT_AN_INTEGER;
      }
      case 'AUTH':
        return this.#logIn(words.at(-1) as string) ?? OK;
      case 'HELLO':
        return this.#hello(words);
      case 'PING':
        return words.length === 0 ? '+PONG\r\n' : bulk(first);
      case 'ECHO':
        return bulk(first);
      case 'SELECT':
        return /^\d+$/.test(first) ? OK : NOT_AN_INTEGER;
      case 'CLIENT':
        return this.#client(first.toUpperCase(), second);
      case 'COMMAND':
        return first.toUpperCase() === 'DOCS' ? map(this.#protocol, {}) : '*0\r\n';
      case 'CONFIG':
        return first.toUpperCase() === 'GET' ? map(this.#protocol, {}) : unknownSubcommand(command);
      case 'INFO':
        return bulk(INFO);
      case 'MULTI':
        if (this.#transaction) return failure('ERR', 'MULTI calls can not be nested');
        this.#transaction = { commands: [], bytes: 0, failed: false };
        return OK;
      case 'EXEC':
      case 'DISCARD':
        return this.#finish(command);
      default:
        return this.#end(OK);
    }
  }

  #finish(command: 'EXEC' | 'DISCARD'): string {
    const transaction = this.#transaction;
    this.#transaction = undefined;
    if (!transaction) return failure('ERR', `${command} without MULTI`);
    if (command === 'EXEC' && !transaction.failed) {
      this.#executed = transaction.commands.reverse();
      return `*${this.#executed.length}\r\n`;
    }

    this.#queuedBytes = 0;
    return command === 'DISCARD' ? OK : failure('EXECABORT', 'Transaction discarded because of previous errors.');
  }

  /** Returns the refusal, if any. The user name is ignored. */
  #logIn(token: string): string | undefined {
    if (this.#login.tryToken(token)) {
      this.#admit(token);
      return undefined;
    }
    this.#service.countError('UNAUTHORIZED');
    return failure('WRONGPASS', 'The password is not one of server.tokens.');
  }

  #admit(token: string | undefined): void {
    this.#holder.belongTo(this.#service.access.find(token));
    this.#holder.mustLogIn = false;
  }

  #noAuth(): string {
    // A reload may have removed its token.
    this.#holder.belongTo(undefined);
    this.#holder.mustLogIn = true;
    this.#service.countError('UNAUTHORIZED');
    return failure('NOAUTH', 'Authentication required. Give a token as the password.');
  }

  #hello([version = `${this.#protocol}`, ...options]: string[]): string {
    if (version !== '2' && version !== '3') return failure('NOPROTO', 'unsupported protocol version');
    let token: string | undefined;
    let name = this.#name;
    while (options.length > 0) {
      const option = options.shift()?.toUpperCase();
      if (option === 'AUTH' && options.length >= 2) [, token] = options.splice(0, 2);
      else if (option === 'SETNAME' && options.length >= 1) name = copyOf(options.shift() as string);
      else return failure('ERR', 'Syntax error in HELLO. Use HELLO 2|3 [AUTH user token] [SETNAME name].');
    }
    if (name.length > MAX_NAME_BYTES) return LONG_NAME;
    const refusal = token !== undefined ? this.#logIn(token) : this.#login.increments ? undefined : this.#noAuth();
    if (refusal) return refusal;
    this.#protocol = Number(version);
    this.#name = name;
    return map(this.#protocol, {
      server: bulk('idmint'),
      version: bulk(REDIS_VERSION),
      proto: `:${version}\r\n`,
      id: `:${this.#id}\r\n`,
      mode: bulk('standalone'),
      role: bulk('master'),
      modules: '*0\r\n',
    });
  }

  #client(subcommand: string, value: string): string {
    switch (subcommand) {
      case 'SETNAME':
        if (value.length > MAX_NAME_BYTES) return LONG_NAME;
        this.#name = copyOf(value);
        return OK;
      case 'GETNAME':
        return this.#name ? bulk(this.#name) : nothing(this.#protocol);
      case 'ID':
        return `:${this.#id}\r\n`;
      case 'SETINFO':
      case 'NO-EVICT':
      case 'NO-TOUCH':
        return OK;
      default:
        return unknownSubcommand('CLIENT');
    }
  }

  #end(reply: string): string {
    this.ended = true;
    return reply;
  }
}

const unknownSubcommand = (command: string): string => failure('ERR', `unknown subcommand of ${command}`);
