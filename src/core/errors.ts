const CODES = {
  INVALID_ARGUMENT: { status: 400, retryable: false },
  INVALID_CONFIG: { status: 400, retryable: false },
  UNAUTHORIZED: { status: 401, retryable: false },
  FORBIDDEN: { status: 403, retryable: false },
  UNKNOWN_KEY: { status: 404, retryable: false },
  KEY_CONFLICT: { status: 409, retryable: false },
  KEY_RETIRED: { status: 410, retryable: false },
  EXHAUSTED: { status: 409, retryable: false },
  NOT_SAFE_INTEGER: { status: 409, retryable: false },
  RATE_LIMITED: { status: 429, retryable: true },
  STRATEGY_FAILED: { status: 500, retryable: false },
  STORE_UNAVAILABLE: { status: 503, retryable: true },
  STORE_MISMATCH: { status: 503, retryable: false },
  STORE_ROLLED_BACK: { status: 503, retryable: false },
  STORE_MOVED: { status: 503, retryable: false },
  NO_FREE_NODE: { status: 503, retryable: true },
  NODE_IN_USE: { status: 503, retryable: true },
  CLOSED: { status: 503, retryable: false },
} as const;

/** Why a call failed. */
export type MintErrorCode = keyof typeof CODES;

export const ERROR_CODES = Object.keys(CODES) as MintErrorCode[];

/** One process may hold several copies of MintError: both builds, of each of the three packages. All bear this mark. */
const MARK = Symbol.for('idmint.MintError');

/** Every failure of idmint. The message names the cause and the way out, and holds no secret. */
export class MintError extends Error {
  override readonly name = 'MintError';
  readonly code: MintErrorCode;
  /** Whether waiting can help. */
  readonly retryable: boolean;

  static {
    Object.defineProperty(MintError.prototype, MARK, { value: true });
  }

  /** Makes `instanceof MintError` hold for an error of any copy of idmint. A subclass keeps the usual meaning. */
  static override [Symbol.hasInstance](value: unknown): boolean {
    // biome-ignore lint/complexity/noThisInStatic: subclasses inherit this method
    if (this !== MintError) return super[Symbol.hasInstance](value);
    return typeof value === 'object' && value !== null && MARK in value;
  }

  constructor(code: MintErrorCode, message: string, options?: { cause?: unknown }) {
    super(message, options);
    this.code = code;
    this.retryable = CODES[code].retryable;
  }
}

/** A server's refusal of a request that would pass one of its token's limits. */
export class RateLimited extends MintError {
  /** When the limit will have room for the request, unless others take that first. */
  readonly retryAfterSeconds: number;

  constructor(message: string, retryAfterSeconds: number) {
    super('RATE_LIMITED', message);
    this.retryAfterSeconds = retryAfterSeconds;
  }
}

/** KEY_CONFLICT for a new key's name. Its message names `keys`, which not every caller may know of. */
export class NameClash extends MintError {
  readonly keys: string[];

  constructor(keys: string[], message: string) {
    super('KEY_CONFLICT', message);
    this.keys = keys;
  }
}

export function isErrorCode(code: unknown): code is MintErrorCode {
  return typeof code === 'string' && Object.hasOwn(CODES, code);
}

export function hasCode(error: unknown, ...codes: MintErrorCode[]): error is MintError {
  return error instanceof MintError && codes.includes(error.code);
}

export function httpStatus(code: MintErrorCode): number {
  return CODES[code].status;
}

export function invalid(message: string): MintError {
  return new MintError('INVALID_ARGUMENT', message);
}

export function closed(): MintError {
  return new MintError('CLOSED', 'This mint is closed. Open a new one.');
}

export function messageOf(error: unknown): string {
  // A refused connection to a name with several addresses has no message of its own.
  if (error instanceof AggregateError && !error.message) return messageOf(error.errors[0]);
  return error instanceof Error ? error.message : String(error);
}

/** A caller's value as a message shows it: quoted, on one line and short. */
export function show(value: unknown): string {
  const text =
    typeof value === 'string' || (typeof value === 'object' && value !== null)
      ? toJson(value)
      : typeof value === 'function'
        ? 'a function'
        : String(value);
  return text.length > 140 ? `${text.slice(0, 137)}...` : text;
}

function toJson(value: string | object): string {
  try {
    return JSON.stringify(value, (_, part: unknown) => (typeof part === 'bigint' ? String(part) : part));
  } catch {
    return 'a circular object';
  }
}
