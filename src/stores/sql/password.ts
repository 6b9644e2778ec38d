import { MintError } from '../../core/errors.js';
import type { StoreOptions } from '../../ledger/store.js';
import { deadline } from '../../runtime/async.js';
import { BACKGROUND } from './background.js';

/** Of `timeoutMs`. A function that hangs must fail before the call does, or the call could not name it as the cause. */
const SHARE_OF_TIMEOUT = 0.8;

/** The password for one new connection. */
export async function currentPassword(inUrl: string, { password = inUrl, timeoutMs }: StoreOptions): Promise<string> {
  if (typeof password === 'string') return password;

  const given = await deadline(BACKGROUND, timeoutMs * SHARE_OF_TIMEOUT, ask(password), 'The password function');
  // With an empty one, pg would send PGPASSWORD.
  if (typeof given === 'string' && given !== '') return given;
  throw new MintError('INVALID_CONFIG', 'The password function must return text that is not empty.');
}

async function ask(password: () => unknown): Promise<unknown> {
  try {
    return await password();
  } catch (error) {
    const kind = error instanceof Error ? error.name : typeof error;
    throw new Error(`The password function failed (${kind}). Its message may hold a secret, so log it there.`);
  }
}
