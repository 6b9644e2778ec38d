import { timingSafeEqual } from 'node:crypto';
import { MintError, NameClash, show } from '../core/errors.js';
import { UnknownKey } from '../core/keys/names.js';
import { KeySet } from './key-set.js';
import { Account, type TokenFigures } from './limits/account.js';
import { type BucketSource, Buckets } from './limits/buckets.js';
import type { AccessSettings, Role } from './tokens.js';

/** Who is asking, whatever the protocol. */
export interface Caller {
  /** Its token's name; undefined if it showed none. */
  readonly name: string | undefined;
  readonly role: Role;
  /** The only keys that it may use or hear of; undefined for all. */
  readonly keys: KeySet | undefined;
  readonly account: Account;
}

/** Stands for a token's name in the metrics and the log. */
const NO_TOKEN = '(no token)';

/** Turns tokens into callers, and says what each may do. */
export class Access {
  /** With no tokens configured, any that a caller sends is ignored. */
  hasTokens = false;
  /** Rises when the settings are replaced, after which a caller that was found earlier must be found again. */
  revision = 0;
  readonly #buckets: BucketSource;
  /** By the token's name. A removed token's stays, so that no figure falls if it comes back. */
  readonly #accounts = new Map<string, Account>();
  /** Undefined if a token is needed. */
  #anonymous: Caller | undefined;
  #entries: { padded: Buffer; length: number; caller: Caller }[] = [];
  #given = Buffer.alloc(0);

  constructor(settings: AccessSettings, buckets: BucketSource = new Buckets()) {
    this.#buckets = buckets;
    this.replace(settings);
  }

  replace({ tokens, allowAnonymous }: AccessSettings): void {
    this.revision++;
    this.hasTokens = tokens.length > 0;

    const openKeys = Array.isArray(allowAnonymous) ? keySetOf(allowAnonymous) : undefined;
    const isOpen = allowAnonymous !== false || !this.hasTokens;
    this.#anonymous = isOpen
      ? { name: undefined, role: 'mint', keys: openKeys, account: this.#accountOf(NO_TOKEN) }
      : undefined;

    const width = Math.max(0, ...tokens.map(({ token }) => token.length));
    // A small buffer from Buffer.alloc lives on V8's heap, and `timingSafeEqual` would first have to move it off.
    this.#given = Buffer.from(new ArrayBuffer(width));
    this.#entries = tokens.map(({ name, token, role, keys, limits = {} }) => {
      const account = this.#accountOf(name);
      account.setLimits(limits);
      const caller = { name, role, keys: keys && keySetOf(keys), account };
      return { padded: Buffer.from(token.padEnd(width, '\0')), length: token.length, caller };
    });
  }

  figures(): TokenFigures[] {
    return Array.from(this.#accounts.values(), ({ figures }) => structuredClone(figures));
  }

  /** The caller with this token, or with none. Undefined if it may not come in. */
  find(token: string | undefined): Caller | undefined {
    if (!this.hasTokens || token === undefined) return this.#anonymous;
    // Equal widths and no early exit, so the time tells nothing of any token.
    this.#given.fill(0).write(token);
    let found: Caller | undefined;
    for (const { padded, length, caller } of this.#entries) {
      if (timingSafeEqual(padded, this.#given) && length === token.length) found = caller;
    }
    return found;
  }

  /** `find`, failing with UNAUTHORIZED. */
  identify(token: string | undefined): Caller {
    const caller = this.find(token);
    if (caller) return caller;
    throw token === undefined
      ? tokenNeeded()
      : new MintError('UNAUTHORIZED', 'The token is not one of server.tokens. Check it for a typing mistake.');
  }

  /** Where there are tokens, a caller needs one to see keys, nodes, lanes and figures, even with `allowAnonymous`. */
  requireRead(caller: Caller): void {
    if (this.hasTokens && caller.name === undefined) throw tokenNeeded();
  }

  /** `direct` tells whether the request came straight from a program or page on this machine. */
  isAdmin(caller: Caller, direct: boolean): boolean {
    return this.hasTokens ? caller.role === 'admin' : direct;
  }

  requireAdmin(caller: Caller, direct: boolean): void {
    if (this.isAdmin(caller, direct)) return;
    this.requireRead(caller);
    throw forbid(
      caller,
      this.hasTokens
        ? `Token ${show(caller.name)} may not change keys. Use one with the role admin.`
        : 'With no tokens, keys can be changed only by a direct request to localhost: not through a proxy, nor from ' +
            'another site. Add an admin token to server.tokens, or see idmint keys --help.',
    );
  }

  /** Checked before the key is looked up, so that a limited caller learns no other key's name. */
  requireKey(caller: Caller, key: string): void {
    if (maySee(caller, key)) return;
    if (caller.name !== undefined) {
      throw forbid(caller, `Token ${show(caller.name)} may not use key ${show(key)}. Add it to its keys.`);
    }

    const problem = `Key ${show(key)} is not listed in server.allowAnonymous.`;
    throw this.hasTokens
      ? forbid(caller, `${problem} Send a token that may use it.`, 'UNAUTHORIZED')
      : forbid(caller, `${problem} Add it there, or give its callers a token.`);
  }

  /** The right to mint, and if a key is given, to mint that key. */
  requireMint(caller: Caller, key: string | undefined): void {
    if (caller.role === 'read') {
      throw forbid(caller, `Token ${show(caller.name)} has the role read. Use one with the role mint.`);
    }
    if (key !== undefined) this.requireKey(caller, key);
  }

  #accountOf(name: string): Account {
    const account = this.#accounts.get(name) ?? new Account(name, this.#buckets);
    this.#accounts.set(name, account);
    return account;
  }
}

/** Who made a change. Only a direct local request can make one with no token. */
export function nameInLog({ name }: Caller): string {
  return name ?? 'a local request';
}

export function maySee({ keys }: Caller, key: string): boolean {
  return keys === undefined || keys.has(key);
}

export function mayMint(caller: Caller, key: string): boolean {
  return caller.role !== 'read' && maySee(caller, key);
}

/** An error as this caller may see it: a hint or a clash of names may show a key that is not its own. */
export function errorFor(caller: Caller | undefined, error: MintError): MintError {
  if (!caller?.keys) return error;
  if (error instanceof UnknownKey) return error.withoutSuggestion();

  const isHidden = error instanceof NameClash && error.keys.some((key) => !maySee(caller, key));
  return isHidden ? new MintError(error.code, 'That name clashes with a key that is not yours. Use another.') : error;
}

function keySetOf(patterns: string[]): KeySet | undefined {
  return patterns.includes('*') ? undefined : new KeySet(patterns);
}

/** Counts the refusal, and gives its error. */
function forbid({ account }: Caller, message: string, code: 'FORBIDDEN' | 'UNAUTHORIZED' = 'FORBIDDEN'): MintError {
  account.figures.refusals.forbidden++;
  return new MintError(code, message);
}

function tokenNeeded(): MintError {
  return new MintError('UNAUTHORIZED', 'This needs a token. Over HTTP, send it as "Authorization: Bearer TOKEN".');
}
