import { MintError } from '../../core/errors.js';
import { has } from '../../core/keys/kinds.js';
import type { FailingCalls } from '../../core/types/console-replies.js';
import type { LaneStatus } from '../../core/types/status.js';
import type { KeyRecord } from '../../ledger/format/key-record.js';

/** A failure that has not come again for this long is no longer listed. */
const QUIET_MS = 60_000;
/** A store can fail calls while its lanes stay up, as when it is slow. So its fault is over only once calls have stopped failing. */
const RECOVERED_MS = 5000;
const MAX_KEPT = 100;

interface Kept extends Pick<FailingCalls, 'code' | 'key' | 'count'> {
  lastAt: number;
  /** The key as it was when the last call failed. */
  record: KeyRecord | undefined;
}

export function addFailing(a: FailingCalls, b: FailingCalls): FailingCalls {
  return { ...a, count: a.count + b.count, agoMs: Math.min(a.agoMs, b.agoMs), mended: a.mended && b.mended };
}

/** The calls for IDs that have failed lately in one worker, by code and key. */
export class Failures {
  readonly #recordOf: (key: string) => KeyRecord | undefined;
  /** The latest comes last. */
  readonly #kept = new Map<string, Kept>();
  #reloadedAt = 0;

  constructor(recordOf: (key: string) => KeyRecord | undefined) {
    this.#recordOf = recordOf;
  }

  /** `asked` is the key that the caller named. */
  note(error: unknown, asked: string | undefined): void {
    const code = codeOf(error);
    const record = asked === undefined ? undefined : this.#recordOf(asked);
    // The name in an UNKNOWN_KEY error has been checked. Any other that is no key's could be any text of a stranger's.
    const key = asked !== undefined && (code === 'UNKNOWN_KEY' || record) ? asked : null;

    const id = `${code} ${key}`;
    const now = performance.now();
    const earlier = this.#kept.get(id);
    const count = earlier && now - earlier.lastAt < QUIET_MS ? earlier.count + 1 : 1;
    this.#kept.delete(id);
    this.#kept.set(id, { code, key, count, lastAt: now, record });

    const [oldest = ''] = this.#kept.keys();
    if (this.#kept.size > MAX_KEPT) this.#kept.delete(oldest);
  }

  /** The tokens have been read anew. */
  noteReload(): void {
    this.#reloadedAt = performance.now();
  }

  recent(lanes: LaneStatus[]): FailingCalls[] {
    const now = performance.now();
    const allUp = lanes.every(({ state }) => state === 'up');
    return Array.from(this.#kept.values(), (kept) => {
      const { code, key, count, lastAt } = kept;
      return { code, key, count, agoMs: now - lastAt, mended: this.#isMended(kept, allUp, now) };
    }).filter(({ agoMs }) => agoMs < QUIET_MS);
  }

  /** Whether the cause has gone since the last call failed. Where that cannot be told, it has not. */
  #isMended({ code, key, lastAt, record: then }: Kept, allLanesUp: boolean, now: number): boolean {
    const record = key === null ? undefined : this.#recordOf(key);
    switch (code) {
      case 'STORE_ROLLED_BACK':
      case 'STORE_MOVED':
      case 'STORE_UNAVAILABLE':
      case 'STORE_MISMATCH':
        return allLanesUp && now - lastAt > RECOVERED_MS;
      case 'UNAUTHORIZED':
      case 'FORBIDDEN':
        return this.#reloadedAt > lastAt;
      case 'INVALID_ARGUMENT':
      case 'RATE_LIMITED':
      case 'INTERNAL':
        return false;
      default:
        return standingOf(record) !== standingOf(then);
    }
  }
}

/** What an operator changes of a key to make its calls work, or to give it up. */
function standingOf(record: KeyRecord | undefined): string | undefined {
  return record && `${record.retired} ${has(record.definition, 'counter') && record.definition.max}`;
}

function codeOf(error: unknown): string {
  if (error instanceof MintError) return error.code;
  const { statusCode = 500 } = Object(error) as { statusCode?: number };
  return statusCode < 500 ? 'INVALID_ARGUMENT' : 'INTERNAL';
}
