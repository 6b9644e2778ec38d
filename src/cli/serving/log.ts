import { createRequire } from 'node:module';
import { type Logger as PinoLogger, pino, stdTimeFunctions } from 'pino';
import type { Logger } from '../../core/types/api.js';
import { LineWriter } from '../line-writer.js';

export interface Log {
  logger: Logger;
  setLevel(level: keyof Logger): void;
  /** Call it before the process exits. It waits briefly for lines that could not be written yet. */
  finish(): Promise<void>;
}

/** JSON lines on standard error, or plain ones on a terminal. */
export function openLog(level: keyof Logger): Log {
  const format = process.stderr.isTTY ? plainFormat() : (line: string): string => line;
  const writer = new LineWriter(process.stderr, (dropped) => logger.error({ dropped }, 'log lines were dropped'));
  const logger: PinoLogger = pino(
    { level, timestamp: stdTimeFunctions.isoTime, formatters: { level: (name) => ({ level: name }) } },
    { write: (line) => writer.write(format(line)) },
  );
  const setLevel = (changed: keyof Logger): void => {
    logger.level = changed;
  };
  return { logger, setLevel, finish: () => writer.finish() };
}

function plainFormat(): (line: string) => string {
  const { prettyFactory } = createRequire(import.meta.url)('pino-pretty') as typeof import('pino-pretty');
  return prettyFactory({ singleLine: true, ignore: 'hostname' });
}
