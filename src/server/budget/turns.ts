import { systemHost } from '../../runtime/host.js';
import type { Holder, Party } from './holder.js';

/** No further job is begun in a turn of the event loop after this long. */
const SLICE_MS = 1;
/** The longest that work gives way to new connections. */
const GIVE_WAY_MS = 5;

/**
 * Shares out the time for work that a caller can make long, such as parsing a large body. Done as it came, that of all
 * connections would fall into one turn of the event loop, and every small request would wait for all of it.
 */
export class Turns {
  /** A party goes to the back once it has had a job run. */
  readonly #jobs = new Map<Party, (() => void)[]>();
  #running = false;
  #connections = 0;

  noteConnection(): void {
    this.#connections++;
  }

  /** Runs `job`, which must not throw, in a later turn. */
  add({ party }: Holder, job: () => void): void {
    const jobs = this.#jobs.get(party) ?? [];
    jobs.push(job);
    this.#jobs.set(party, jobs);
    if (!this.#running) void this.#run();
  }

  /** Resolves in the holder's turn. */
  wait(holder: Holder): Promise<void> {
    return new Promise((resolve) => this.add(holder, resolve));
  }

  /**
   * Node accepts one connection in each turn of the event loop, and work makes turns long: the last of 50 new
   * connections would wait for hundreds of batches. So work waits for a turn with no new connection.
   */
  async giveWay(): Promise<void> {
    const endMs = performance.now() + GIVE_WAY_MS;
    for (let seen = -1; seen !== this.#connections && performance.now() < endMs; ) {
      seen = this.#connections;
      await systemHost.turn();
      await systemHost.turn();
    }
  }

  async #run(): Promise<void> {
    this.#running = true;
    while (this.#jobs.size > 0) {
      await this.giveWay();
      await this.#runSlice();
    }
    this.#running = false;
  }

  async #runSlice(): Promise<void> {
    const endMs = performance.now() + SLICE_MS;
    for (const [party, jobs] of this.#jobs) {
      const job = jobs.shift();
      this.#jobs.delete(party);
      if (jobs.length > 0) this.#jobs.set(party, jobs);
      job?.();
      // The promises that the job has set going run first, and so count towards its time.
      await new Promise((resolve) => process.nextTick(resolve));
      if (performance.now() >= endMs) return;
    }
  }
}
