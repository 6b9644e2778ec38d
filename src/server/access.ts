import { timingSafeEqual } from 'node:crypto';
import { MintError, show } from '../core/errors.js';
import { UnknownKey } from '../core/keys/names.js';
import type { AccessSettings } from './tokens.js';

/** Who is asking, whatever the protocol. */
export interface Caller {
  /** Its token's name; undefined if it showed none. */
  readonly name: string | undefined;
  readonly admin: boolean;
  /** The keys that it may mint and see; undefined for all. */
  readonly keys: ReadonlySet<string> | undefined;
}

const ANONYMOUS: Caller = { name: undefined, admin: false, keys: undefined };

/** Turns tokens into callers, and says what each may do. */
export class Access {
  /** With no tokens configured, any that a caller sends is ignored. */
  hasTokens = false;
  /** Rises when the settings are replaced, after which a caller that was found earlier must be found again. */
  revision = 0;
  #allowAnonymous = false;
  #entries: { padded: Buffer; length: number; caller: Caller }[] = [];
  #given = Buffer.alloc(0);

  constructor(settings: AccessSettings) {
    this.replace(settings);
  }

  replace({ tokens, allowAnonymous }: AccessSettings): void {
    this.revision++;
    const width = Math.max(0, ...tokens.map(({ token }) => token.length));
    this.hasTokens = tokens.length > 0;
    this.#allowAnonymous = allowAnonymous;
    // A small buffer from Buffer.alloc lives on V8's heap, and `timingSafeEqual` would first have to move it off.
    this.#given = Buffer.from(new ArrayBuffer(width));
    this.#entries = tokens.map(({ name, token, role, keys }) => ({
      padded: Buffer.from(token.padEnd(width, '\0')),
      length: token.length,
      caller: { name, admin: role === 'admin', keys: keys && new Set(keys) },
    }));
  }

  /** The caller with this token, or with none. Undefined if it may not come in. */
  find(token: string | undefined): Caller | undefined {
    if (!this.hasTokens) return ANONYMOUS;
    if (token === undefined) return this.#allowAnonymous ? ANONYMOUS : undefined;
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
    if (this.hasTokens && caller === ANONYMOUS) throw tokenNeeded();
  }

  /** `direct` tells whether the request came straight from a program or page on this machine. */
  isAdmin(caller: Caller, direct: boolean): boolean {
    return this.hasTokens ? caller.admin : direct;
  }

  requireAdmin(caller: Caller, direct: boolean): void {
    if (this.isAdmin(caller, direct)) return;
    this.requireRead(caller);
    throw new MintError(
      'FORBIDDEN',
      this.hasTokens
        ? `Token ${show(caller.name)} may not change keys. Use one with the role admin.`
        : 'With no tokens, keys can be changed only by a direct request to localhost: not through a proxy, nor from ' +
            'another site. Add an admin token to server.tokens, or see idmint keys --help.',
    );
  }
}

/** Who made a change. Only a direct local request can make one with no token. */
export function nameInLog({ name }: Caller): string {
  return name ?? 'a local request';
}

export function mayMint({ keys }: Caller, key: string): boolean {
  return keys === undefined || keys.has(key);
}

/** Checked before the key is looked up, so that a limited token learns no other key's name. */
export function requireMint(caller: Caller, key: string): void {
  if (mayMint(caller, key)) return;
  throw new MintError('FORBIDDEN', `Token ${show(caller.name)} may not use key ${show(key)}. Add it to its keys.`);
}

/** An error as this caller may see it: the hint for an unknown key may name a key that is not its own. */
export function errorFor(caller: Caller | undefined, error: MintError): MintError {
  return error instanceof UnknownKey && caller?.keys ? error.withoutSuggestion() : error;
}

function tokenNeeded(): MintError {
  return new MintError('UNAUTHORIZED', 'This needs a token. Over HTTP, send it as "Authorization: Bearer TOKEN".');
}
