import { createRequire } from 'node:module';
import { destination, pino, stdTimeFunctions } from 'pino';
import type { PrettyOptions, PrettyStream } from 'pino-pretty';
import type { Logger } from '../../core/api.js';

const STANDARD_ERROR = 2;

/** JSON lines, or plain ones on a terminal. Writes are synchronous, so that a crash loses no reservation's line. */
export function createLogger(level: keyof Logger): Logger {
  const stream = process.stderr.isTTY ? prettyStream() : destination({ dest: STANDARD_ERROR, sync: true });
  return pino(
    { level, timestamp: stdTimeFunctions.isoTime, formatters: { level: (name) => ({ level: name }) } },
    stream,
  );
}

function prettyStream(): PrettyStream {
  const pretty = createRequire(import.meta.url)('pino-pretty') as (options: PrettyOptions) => PrettyStream;
  return pretty({ destination: STANDARD_ERROR, sync: true, singleLine: true, ignore: 'hostname' });
}
