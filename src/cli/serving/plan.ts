import type { MintErrorCode } from '../../core/errors.js';
import type { MintOptions } from '../../core/types/api.js';
import type { Report } from '../../server/figures/report.js';
import type { ServerSettings } from '../../server/settings.js';
import type { Config } from '../config/config.js';

/** The config as plain data. Only the primary reads the files, so a worker that is started later cannot differ. */
export interface Plan {
  options: MintOptions;
  /** The path of each strategy's module. */
  strategies: Record<string, string>;
  settings: ServerSettings;
}

export function planOf({ options, strategies, readServer }: Config): Plan {
  return { options: { ...options, strategies: undefined }, strategies: strategies.paths(), settings: readServer() };
}

export interface Started {
  url: string;
  /** A key to show in an example. */
  sampleKey: string | undefined;
}

export interface Serving extends Started {
  /** Changes nothing. It rejects if the plan does not fit the cluster, or the keys that are stored. */
  check(plan: Plan): Promise<void>;
  /** Takes over a plan that has passed `check`. */
  reload(plan: Plan): Promise<void>;
  /** Drains, and gives back ranges and node numbers. */
  stop(): Promise<void>;
}

/** Why a worker could not start, or refused a plan. `path` is that of a `FieldError`. */
export interface Failure {
  code: MintErrorCode | undefined;
  problem: string;
  path: string[] | undefined;
}

export type FromWorker =
  | { type: 'loaded' }
  | { type: 'started'; started: Started }
  | { type: 'failed'; failure: Failure }
  | { type: 'report'; report: Report }
  | { type: 'gather' }
  | { type: 'answer'; id: number; failure: Failure | undefined };

export type ToWorker =
  | { type: 'start'; plan: Plan; isReplacement: boolean }
  | { type: 'report' }
  | { type: 'gathered'; report: Report }
  | PlanRequest;

/** A call of the worker's `check` or `reload`. Its answer has the same `id`. */
export interface PlanRequest {
  type: 'check' | 'reload';
  id: number;
  plan: Plan;
}
