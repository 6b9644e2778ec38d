import { CommanderError } from 'commander';
import { MintError, messageOf } from '../core/errors.js';
import { tell } from './output.js';

const FAILURE = 1;
const WRONG_CALL = 2;

/** Prints what a command threw, with no stack trace, and sets the exit status. */
export function reportFailure(error: unknown): void {
  if (error instanceof CommanderError) {
    // Commander has printed it.
    process.exitCode = error.exitCode === 0 ? 0 : WRONG_CALL;
    return;
  }
  const code = error instanceof MintError ? error.code : undefined;
  tell(`${code ?? 'error'}: ${messageOf(error)}`);
  process.exitCode = code === 'INVALID_ARGUMENT' ? WRONG_CALL : FAILURE;
}
