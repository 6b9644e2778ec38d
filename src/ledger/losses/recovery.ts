import { command } from '../../core/commands.js';
import type { Database } from '../database/database.js';
import type { Environment } from '../database/environment.js';

/**
 * The losses that a pair survives, because only one of its databases has them. They cost callers a gap, and leave idle
 * counters in the care of one database until a healing pass has run.
 */
export class Recovery {
  readonly #environment: Environment;
  readonly #foundAtMs = new Map<Database, number[]>();
  /** Those with a loss that is not healed yet. Each counter proves it anew, and it is counted once. */
  readonly #unhealed = new Set<Database>();
  #due = false;
  #running = false;

  constructor(environment: Environment) {
    this.#environment = environment;
  }

  get healing(): boolean {
    return this.#due || this.#running;
  }

  lossesOf(database: Database): number {
    return this.lossTimesOf(database).length;
  }

  /** When each was found, by this machine's clock. */
  lossTimesOf(database: Database): number[] {
    return this.#foundAtMs.get(database) ?? [];
  }

  /**
   * A write has proved a loss, and `database` is the one that is behind. The loss may be the other's all the same: if a
   * hand-back lowered both from 1,000 to 200 and the witness lost that write, the lane looks 800 behind.
   */
  noteLoss(database: Database): void {
    this.#due = true;
    if (this.#unhealed.has(database)) return;

    this.#unhealed.add(database);
    this.#foundAtMs.set(database, [...this.lossTimesOf(database), this.#environment.host.wallMs()]);
    this.#environment.logger.warn(
      { store: database.label, command: command('repair', database.storeFlags) },
      'store is behind the other of its pair, so one of them lost commits; healing it (if this process ends first, run the command)',
    );
  }

  /** A pair disagreed, as it also does after a crash between the two writes. That is worth a pass, and no report. */
  suspect(): void {
    this.#due = true;
  }

  /** Runs `pass` if one is due. It stays due if it fails, or if there is news of a loss meanwhile. */
  async heal(pass: () => Promise<unknown>): Promise<void> {
    if (!this.#due) return;
    this.#due = false;
    this.#running = true;
    try {
      await pass();
    } catch (error) {
      this.#due = true;
      throw error;
    } finally {
      this.#running = false;
    }

    if (this.#due) return;
    for (const { label } of this.#unhealed) this.#environment.logger.info({ store: label }, 'store is healed');
    this.#unhealed.clear();
  }
}
