import type { Minting } from './fleet.js';
import type { Stage } from './operations.js';
import type { PlannedKey } from './plan.js';

/**
 * Holds the keys' records to one line of revisions, whatever a database loses. A second key under one name, or a change
 * that another replaced, seldom shows in the IDs of so short a run.
 */
export class Records {
  readonly #stage: Stage;
  /** By key: its id, the text of each revision that was acknowledged or minted from, and the last that was finished. */
  readonly #lines = new Map<PlannedKey, { id: string; texts: string[]; finished: number }>();
  readonly #checked = new WeakSet<object>();

  constructor(stage: Stage) {
    this.#stage = stage;
    stage.judge.rules.add(({ minting, key }) => void this.note(minting, key));
  }

  /** The process has acted on the key as it knows it now. */
  note({ engine, process }: Minting, key: PlannedKey): void {
    const { world, plan } = this.#stage;
    const record = engine.knownRecord(key.name);
    if (plan.restore || !record || this.#checked.has(record)) return;
    this.#checked.add(record);

    const line = this.#lines.get(key) ?? { id: record.id, texts: [], finished: 0 };
    const text = JSON.stringify({ ...record, complete: true });
    this.#lines.set(key, line);
    line.texts[record.revision] ??= text;
    if (record.complete) line.finished = Math.max(line.finished, record.revision);
    if (line.id !== record.id) world.fail('key', `${process.name} used a second key named ${key.name}`);
    else if (line.texts[record.revision] !== text)
      world.fail('key', `${process.name} used ${text}, and another ${line.texts[record.revision]}`);
  }

  /** The revisions finished so far, as a check that a process must pass once they have had time to reach it. */
  expectation(): (minting: Minting) => void {
    const revisions = [...this.#lines].map(([key, { finished }]) => [key, finished] as const);
    return (minting) => {
      for (const [key, revision] of revisions) {
        this.note(minting, key);
        const known = minting.engine.knownRecord(key.name)?.revision;
        if (known < revision)
          this.#stage.world.fail(
            'key',
            `${minting.process.name} has revision ${known} of ${key.name}, not ${revision}`,
          );
      }
    };
  }
}
