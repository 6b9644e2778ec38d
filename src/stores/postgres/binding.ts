import type { Client } from 'pg';
import { MintError } from '../../core/errors.js';

const BOUND_METHOD = 'SCRAM-SHA-256-PLUS';
const WEAKER_REQUESTS = ['authenticationCleartextPassword', 'authenticationMD5Password'];

/**
 * Logs in only if the server proves that it knows the password and is the other end of this TLS connection. pg alone
 * binds where that is offered, and otherwise answers whatever it is asked.
 */
export async function connectBound(client: Client): Promise<void> {
  // This attaches pg's listeners, before the server can say a word.
  const connecting = client.connect();
  const { connection } = client;
  const refuse = (): void => void connection.emit('error', unbound());

  for (const request of WEAKER_REQUESTS) connection.removeAllListeners(request).on(request, refuse);
  connection.prependListener('authenticationSASL', (offer: { mechanisms: string[] }) => {
    offer.mechanisms = offer.mechanisms.filter((method) => method === BOUND_METHOD);
    if (offer.mechanisms.length === 0) refuse();
  });

  // pg checks the proof in this message, but does not miss it.
  let proved = false;
  connection.on('authenticationSASLFinal', () => {
    proved = true;
  });
  await connecting;
  if (!proved) throw unbound();
}

function unbound(): MintError {
  return new MintError(
    'INVALID_CONFIG',
    `channel_binding is require, but the server did not log us in with ${BOUND_METHOD}. ` +
      'If it is the right server, give the user a SCRAM password, or use sslmode=verify-full in place of channel_binding.',
  );
}
