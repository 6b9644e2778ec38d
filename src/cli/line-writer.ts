import { writeSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';

const MAX_QUEUED_BYTES = 2 ** 20;
const RETRY_MS = 50;
/** How long a process that is ending waits for its reader. */
const FINISH_MS = 1000;

/** Standard output or error. A pipe, socket or terminal has a handle, and a file has none. */
interface StandardStream {
  fd: number;
  _handle?: { setBlocking?(blocking: boolean): void };
}

/**
 * Writes lines without ever waiting or throwing. While the stream takes them, a line is written before `write` returns.
 * Otherwise lines are queued and tried again, and those that do not fit are dropped.
 */
export class LineWriter {
  readonly #stream: StandardStream;
  readonly #reportDropped: ((lines: number) => void) | undefined;
  readonly #queue: Buffer[] = [];
  #queuedBytes = 0;
  #dropped = 0;
  #retry: NodeJS.Timeout | undefined;

  /** `reportDropped` is called once there is room again, and may write. */
  constructor(stream: StandardStream, reportDropped?: (lines: number) => void) {
    this.#stream = stream;
    this.#reportDropped = reportDropped;
  }

  write(line: string): void {
    if (this.#queuedBytes >= MAX_QUEUED_BYTES) this.#flush();
    if (this.#queuedBytes >= MAX_QUEUED_BYTES) {
      this.#dropped++;
      return;
    }

    const bytes = Buffer.from(line);
    this.#queue.push(bytes);
    this.#queuedBytes += bytes.length;
    this.#flush();
  }

  /** Resolves once nothing is queued, or after `FINISH_MS`. Nothing else here keeps the process alive. */
  async finish(): Promise<void> {
    const endMs = performance.now() + FINISH_MS;
    while (this.#queue.length > 0 && performance.now() < endMs) await sleep(RETRY_MS);
  }

  /** One line a write, so that the lines of workers who share a pipe do not mix. */
  #flush(): void {
    for (let line = this.#queue[0]; line; line = this.#queue[0]) {
      const written = this.#tryWrite(line);
      this.#queuedBytes -= written;
      if (written < line.length) {
        this.#queue[0] = line.subarray(written);
        this.#retryLater();
        break;
      }
      this.#queue.shift();
    }

    const dropped = this.#dropped;
    if (dropped === 0 || this.#queuedBytes > MAX_QUEUED_BYTES / 2) return;
    this.#dropped = 0;
    this.#reportDropped?.(dropped);
  }

  /** Returns how many bytes the stream took. Any failure may pass: a disk gets room, and a named pipe a new reader. */
  #tryWrite(bytes: Buffer): number {
    try {
      // Each time, as the mode is shared with other processes, and a worker resets it as it starts and as it ends.
      if (process.platform !== 'win32') this.#stream._handle?.setBlocking?.(false);
      return writeSync(this.#stream.fd, bytes);
    } catch {
      return 0;
    }
  }

  #retryLater(): void {
    this.#retry ??= setTimeout(() => {
      this.#retry = undefined;
      this.#flush();
    }, RETRY_MS).unref();
  }
}
