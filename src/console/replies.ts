// The parts of the service's replies that the page reads. Times are ISO strings.

export interface Key {
  name: string;
  kind: string;
  description: string;
  retired: boolean;
  maxId: string | null;
  used: number;
  runwaySeconds: number;
  start?: string;
  max?: string;
  strict?: boolean;
  scoped?: boolean;
  pattern?: string;
  timeZone?: string;
  reset?: string;
  yearStart?: number;
  maxLength?: number;
  warnings?: string[];
  strategy?: string;
  layout?: string | object;
  layoutFields?: object;
  above?: string;
  capacity?: { endsAt: string; nodes: number; idsPerSecond: number };
}

interface KeyStatus {
  name: string;
  kind: string;
  runwaySeconds: number | null;
  rate: number;
  minted: number;
  waiting: number;
  used: number;
}

export interface Lane {
  lane: number;
  store: string;
  table: number;
  state: string;
  error: string | null;
  reservations: number;
  failures: number;
  latencyMs: number | null;
}

export interface Status {
  host: string;
  port: number;
  pid: number;
  workers: number;
  ready: boolean;
  keys: KeyStatus[];
  lanes: Lane[];
}

export interface NodeInfo {
  node: number;
  holder: string | null;
  horizon: string;
  renewedAt: string;
  clockOffsetMs: number;
  clockRollbackMs: number;
}

export type Decoded =
  | { kind: 'snowflake'; time: string; node: number; sequence: number }
  | { kind: 'template'; fields: Record<string, string> };
