import { MintError, messageOf } from '../../core/errors.js';

export const DUPLICATE_KEY = 11000;
export const INTERRUPTED = 11601;
export const MAX_TIME_EXPIRED = 50;
export const NAMESPACE_EXISTS = 48;
export const NO_SUCH_TRANSACTION = 251;
export const WRITE_CONFLICT = 112;
const UNAUTHORIZED = 13;
const AUTHENTICATION_FAILED = 18;
/** Atlas's proxy has this one code for all that it refuses. */
const ATLAS_ERROR = 8000;

const CHECK_LOGIN = 'Check the user, the password, which in a URL must be percent-encoded, and the option authSource.';
const GRANT = 'Log in as a user with the role readWrite on this database.';
const CHECK_TLS = "Check the URL's TLS options against the server and its certificate.";

/** The code with which the server refused a command, if it did. */
export function serverCode(error: unknown): number | undefined {
  return error instanceof Error && error.name === 'MongoServerError' && 'code' in error
    ? Number(error.code)
    : undefined;
}

/** Whether it says that the transaction is over and can be tried again. At a commit, only the server can know that. */
export function isTransient(error: unknown): boolean {
  const labels = (error as { errorLabels?: string[] } | undefined)?.errorLabels;
  return serverCode(error) !== undefined && labels?.includes('TransientTransactionError') === true;
}

/** A driver's error is not passed on, even as a cause: it can carry the command, and so a key's secret. */
export function explained(error: unknown): Error {
  if (error instanceof MintError) return error;
  // A refusal for lack of a right goes on to quote the command.
  const message = messageOf(error).replace(/ to execute command .*/s, '');
  const wayOut = wayOutOf(error, message);
  return wayOut ? new MintError('INVALID_CONFIG', `${message.replace(/[.:\s]+$/, '')}. ${wayOut}`) : new Error(message);
}

function wayOutOf(error: unknown, message: string): string | undefined {
  const code = serverCode(error);
  if (code === AUTHENTICATION_FAILED || (code === ATLAS_ERROR && /bad auth/.test(message))) return CHECK_LOGIN;
  if (code === UNAUTHORIZED || (code === ATLAS_ERROR && /not allowed/.test(message))) return GRANT;
  if (code !== undefined || !(error instanceof Error)) return undefined;

  if (/certificate|PEM routines|bad decrypt/i.test(message) || ('syscall' in error && 'path' in error))
    return CHECK_TLS;
  if (/^Mongo(MissingCredentials|Parse|API|InvalidArgument)Error$/.test(error.name)) return 'Check the URL.';
  if (/^Mongo(MissingDependency|Compatibility)Error$/.test(error.name)) return 'See docs/mongodb.md.';
  return undefined;
}
