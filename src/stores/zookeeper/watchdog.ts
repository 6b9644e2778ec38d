import { systemHost } from '../../runtime/host.js';
import type { Session } from './session.js';

const MAX_SHORT_WAIT_MS = 150;
const LOOKS_A_SHORT_WAIT = 3;
/** How long a false alarm makes the watchdog patient, so that a slow server is not loaded with challengers. */
const PATIENT_MS = 30_000;

/** What a watchdog needs of the connection that it guards. */
export interface Guarded {
  current(): Session | undefined;
  /** Opens a second session with the server of `silent`. */
  openChallenger(silent: Session): Session;
  replace(silent: Session, challenger: Session): void;
}

/**
 * Tells a connection that a firewall forgot from a slow or frozen server. When the session falls silent, a second one,
 * the challenger, asks the same server. Only if that is answered while the first stays silent is the first replaced.
 */
export class Watchdog {
  readonly #guarded: Guarded;
  readonly #timeoutMs: number;
  readonly #shortWaitMs: number;
  readonly #absentPath: string;
  #calls = 0;
  #watching = false;
  #patientUntil = 0;

  constructor(guarded: Guarded, root: string, timeoutMs: number) {
    this.#guarded = guarded;
    this.#timeoutMs = timeoutMs;
    this.#shortWaitMs = Math.min(MAX_SHORT_WAIT_MS, timeoutMs / 20);
    this.#absentPath = `${root}/@challenger`;
  }

  /** Keeps watch until `call` settles. */
  async during<T>(call: Promise<T>): Promise<T> {
    this.#calls++;
    if (!this.#watching) void this.#watch();
    try {
      return await call;
    } finally {
      this.#calls--;
    }
  }

  async #watch(): Promise<void> {
    this.#watching = true;
    while (this.#calls > 0) {
      await pause(this.#shortWaitMs / LOOKS_A_SHORT_WAIT);
      const session = this.#guarded.current();
      if (session && this.#isOverdue(session)) await this.#examine(session);
    }
    this.#watching = false;
  }

  /** A write gets the long wait because giving it up fails its call, while all else can start again. */
  #isOverdue({ silentSince, isWriting }: Session): boolean {
    const now = systemHost.monotonicMs();
    const waitMs = isWriting || now < this.#patientUntil ? this.#timeoutMs / 4 : this.#shortWaitMs;
    return silentSince !== undefined && now - silentSince >= waitMs;
  }

  async #examine(session: Session): Promise<void> {
    const { silentSince } = session;
    const challenger = this.#guarded.openChallenger(session);
    const answered = await this.#isAnswered(challenger);
    // A reply that is on its way gets the time to arrive.
    if (answered) await pause(this.#shortWaitMs);

    if (answered && !challenger.hasEnded && session.silentSince === silentSince) {
      this.#guarded.replace(session, challenger);
    } else {
      challenger.end(new Error('Not needed.'));
      this.#patientUntil = systemHost.monotonicMs() + PATIENT_MS;
    }
  }

  /** It waits even if the silence ends, as a session that is dropped half open stays on the server until it expires. */
  async #isAnswered(challenger: Session): Promise<boolean> {
    const cancel = systemHost.after(this.#timeoutMs, () => challenger.end(new Error('No answer.')), 'background');
    try {
      await challenger.opened;
      // This write changes nothing, but goes through the leader, behind all that the silent session has sent.
      await challenger.touch(this.#absentPath);
      return true;
    } catch {
      return false;
    } finally {
      cancel();
    }
  }
}

/** Keeps no process alive. Timers run before sockets are read, so it ends with a turn for replies that are waiting. */
async function pause(ms: number): Promise<void> {
  await new Promise<void>((resolve) => systemHost.after(ms, resolve, 'background'));
  await systemHost.turn();
}
