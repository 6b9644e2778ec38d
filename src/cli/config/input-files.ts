import { type BigIntStats, readFileSync, statSync } from 'node:fs';
import { stat } from 'node:fs/promises';

const MAX_BYTES = 16 * 2 ** 20;
const UNREADABLE = 'unreadable';

/** The files that one reading of the config opened, or tried to. It can tell later whether they have changed. */
export class InputFiles {
  /** By path, as each file was just before it was read. */
  readonly #stamps = new Map<string, string>();

  /** The text, with no BOM and with plain line breaks. */
  read(path: string): string {
    if (!this.#stamps.has(path)) this.#stamps.set(path, stampNow(path));
    const bytes = readFileSync(path);
    if (bytes.length > MAX_BYTES) throw new Error(`it is larger than ${MAX_BYTES / 2 ** 20} MiB`);
    return new TextDecoder('utf-8', { fatal: true }).decode(bytes).replace(/\r\n?/g, '\n');
  }

  /** A text that stands for the files as they were read. */
  get stampWhenRead(): string {
    return [...this.#stamps.values()].join();
  }

  /** The same for the files as they are now. */
  async stamp(): Promise<string> {
    const stamps = Array.from(this.#stamps.keys(), (path) =>
      stat(path, { bigint: true }).then(stampOf, () => UNREADABLE),
    );
    return (await Promise.all(stamps)).join();
  }
}

/** A pipe or a terminal gives its text only once, and a second reading may wait for ever. */
export function isStream(path: string): boolean {
  try {
    const stats = statSync(path);
    return !stats.isFile() && !stats.isDirectory();
  } catch {
    // Reading it will say what is wrong.
    return false;
  }
}

function stampNow(path: string): string {
  try {
    return stampOf(statSync(path, { bigint: true }));
  } catch {
    return UNREADABLE;
  }
}

/** The inode shows a rename or a swapped link. The time of change shows any write, even by `cp -p`, and a `chmod`. */
function stampOf({ ino, size, mtimeNs, ctimeNs }: BigIntStats): string {
  return `${ino} ${size} ${mtimeNs} ${ctimeNs}`;
}
