import type { Server } from 'node:net';
import type { Logger } from '../core/types/api.js';
import type { Engine } from '../engine/engine.js';
import type { Access } from './access.js';
import type { Batches } from './batches.js';
import type { Budget } from './budget/budget.js';
import type { Turns } from './budget/turns.js';
import type { Failures } from './figures/failures.js';
import type { Report } from './figures/report.js';
import type { ServerSettings } from './settings.js';
import type { Waiting } from './waiting.js';

/** What every route and every protocol of one worker is given. */
export interface Service {
  readonly engine: Engine;
  readonly settings: ServerSettings;
  readonly logger: Logger;
  readonly access: Access;
  readonly waiting: Waiting;
  readonly budget: Budget;
  readonly turns: Turns;
  readonly batches: Batches;
  readonly failures: Failures;
  /** True from the moment that the server is told to stop. */
  draining: boolean;
  /** Counts a request that failed, for the metrics. */
  countError(code: string): void;
  /** The figures of all workers together. */
  gather(): Promise<Report>;
}

/** A port that is being served. */
export interface Listener {
  readonly port: number;
  readonly server: Server;
  /** Stops accepting, and resolves once what was asked has been answered. The engine is still open meanwhile. */
  close(): Promise<void>;
}
