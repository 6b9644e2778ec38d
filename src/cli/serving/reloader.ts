import { setTimeout as sleep } from 'node:timers/promises';
import { MintError, messageOf } from '../../core/errors.js';
import { type Backoff, backoffMs } from '../../runtime/backoff.js';
import { type Config, readConfig } from '../config/config.js';
import { InputFiles, isStream } from '../config/input-files.js';
import type { ConfigFlags } from '../config/overrides.js';
import type { Log } from './log.js';
import { type Plan, planOf, type Serving } from './plan.js';
import { checkSettings } from './restart.js';

/**
 * The files are polled by path. Events would follow the old file after a rename or a swapped link, and never come on
 * some network and container mounts.
 */
const POLL_MS = 250;
/** Changed files must stay as they are for this long, so that whoever writes them has finished. */
const SETTLE_MS = 1000;
/** A refused config can become good with no change of its own, as when the cluster moves to the store that it names. */
const RETRY: Backoff = { firstMs: 2000, longestMs: 30_000 };

/** What a server was started with, or last reloaded. */
interface InForce {
  config: Config;
  plan: Plan;
}

interface Refusal {
  reason: string;
  /** Whether a SIGHUP led to it. */
  wasAsked: boolean;
  tries: number;
  retryAtMs: number;
}

/** Reads the config again at SIGHUP, or when one of its files changes. All of it takes effect, or none. */
export class Reloader {
  readonly #flags: ConfigFlags;
  readonly #log: Log;
  #inForce: InForce;
  /** Those of the last reading, good or bad: a bad config may name a file that is yet to come. */
  #files: InputFiles;
  #refusal: Refusal | undefined;
  /** The files' stamp at the last poll, and when it was first seen. */
  #seen = { stamp: '', sinceMs: 0 };
  #isStopped = false;

  constructor(flags: ConfigFlags, inForce: InForce, log: Log) {
    // With the name fixed, a file that has gone is an error, and not a wish for the defaults.
    this.#flags = { ...flags, config: inForce.config.file?.name };
    this.#inForce = inForce;
    this.#files = inForce.config.files;
    this.#log = log;
  }

  /** Whether the config was refused when it was last read. */
  get hasFailed(): boolean {
    return this.#refusal !== undefined;
  }

  /** Runs until `stop`. `wasAsked` tells whether a SIGHUP has come since it was last called. */
  async run(serving: Serving, wasAsked: () => boolean): Promise<void> {
    const name = this.#flags.config;
    const canReread = name !== undefined && !isStream(name);
    while (!this.#isStopped) {
      if (wasAsked()) {
        if (canReread) await this.#reload(serving, true);
        else this.#log.logger.warn({}, 'nothing to reload: the server was not started from a config file');
      } else if (canReread) await this.#poll(serving);
      await sleep(POLL_MS);
    }
  }

  stop(): void {
    this.#isStopped = true;
  }

  async #poll(serving: Serving): Promise<void> {
    const stamp = await this.#files.stamp();
    const nowMs = performance.now();
    if (stamp !== this.#seen.stamp) this.#seen = { stamp, sinceMs: nowMs };

    if (stamp !== this.#files.stampWhenRead) {
      if (nowMs - this.#seen.sinceMs >= SETTLE_MS) await this.#reload(serving, false);
    } else if (this.#refusal && nowMs >= this.#refusal.retryAtMs) {
      await this.#reload(serving, this.#refusal.wasAsked, this.#refusal);
    }
  }

  /** `retried` is the refusal of these same files, if this is another try. */
  async #reload(serving: Serving, wasAsked: boolean, retried?: Refusal): Promise<void> {
    const files = new InputFiles();
    let config: Config | undefined;
    try {
      config = await readConfig(this.#flags, files);
      if (!wasAsked) refuseCutOff(this.#inForce.config, config);
      const plan = planOf(config);
      checkSettings(this.#inForce.plan, plan);
      await serving.check(plan);

      // A write began meanwhile, so what was read may be a part of it. The next polls see that change.
      if (!wasAsked && (await files.stamp()) !== files.stampWhenRead) return;
      if (this.#isStopped) return;
      await this.#apply(serving, { config, plan });
    } catch (error) {
      if (!this.#isStopped) this.#refuse(messageOf(config?.locate(error) ?? error), wasAsked, retried);
    } finally {
      this.#files = files;
    }
  }

  async #apply(serving: Serving, next: InForce): Promise<void> {
    this.#inForce = next;
    this.#refusal = undefined;
    await serving.reload(next.plan);
    this.#log.setLevel(next.plan.settings.logLevel);
    this.#log.logger.info({ file: this.#flags.config }, 'config reloaded');
  }

  #refuse(reason: string, wasAsked: boolean, retried: Refusal | undefined): void {
    const tries = (retried?.tries ?? 0) + 1;
    this.#refusal = { reason, wasAsked, tries, retryAtMs: performance.now() + backoffMs(tries, RETRY) };
    if (reason !== retried?.reason) this.#log.logger.error({ reason }, 'config not reloaded; nothing has changed');
  }
}

/**
 * A writer that stalls, or meets a full disk, most often stops within a line, and the rest may still parse: a token
 * would be cut short, or `start: 1000` be frozen as 10. A file that never ended with a line break gives no such sign.
 */
function refuseCutOff(before: Config, after: Config): void {
  const oldLines = linesOf(before);
  const lines = linesOf(after);
  const lastLine = lines.at(-1) ?? '';

  // Its last lines may have been deleted with their line break, and a closing bracket ends a value.
  if (oldLines.at(-1) !== '' || oldLines.includes(lastLine) || /[}\]]$/.test(lastLine)) return;
  throw new MintError(
    'INVALID_CONFIG',
    `${after.file?.name}:${lines.length}: the file stops within this line, as if it were half-written. ` +
      'If it is whole, end it with a line break, or send SIGHUP.',
  );
}

function linesOf({ file }: Config): string[] {
  return (file?.text ?? '').split('\n').map((line) => line.trim());
}
