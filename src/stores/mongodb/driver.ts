import type { Socket } from 'node:net';
import type { MongoClient } from 'mongodb';
import { MintError, messageOf } from '../../core/errors.js';

export interface Driver {
  MongoClient: typeof MongoClient;
  /** Not public. The driver makes one for each socket. */
  Connection: new (
    socket: Socket,
    options: { id: unknown },
  ) => object;
}

/** The driver is an optional peer. With its name in the `import`, a bundler would fail for everyone who lacks it. */
const PACKAGE = 'mongodb';
const CONNECTION = 'mongodb/lib/cmap/connection.js';

export async function loadDriver(): Promise<Driver> {
  try {
    const { MongoClient } = await import(PACKAGE);
    const { Connection } = await import(CONNECTION);
    return { MongoClient, Connection };
  } catch (cause) {
    const [reason] = messageOf(cause).trim().split('\n');
    throw new MintError(
      'INVALID_CONFIG',
      `The driver mongodb could not be loaded (${reason}). Install it beside idmint: npm install mongodb@7. ` +
        'If this program is bundled, deploy the driver with it: see "A bundler" in idmint\'s docs/recipes.md.',
      { cause },
    );
  }
}
