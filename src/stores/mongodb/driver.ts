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
    await requireKnownVersion(MongoClient);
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

/**
 * The store uses parts of the driver that are not public. The peer's range cannot see to the version, as it would fail
 * the install of everyone who has another for their own use.
 */
async function requireKnownVersion(Client: typeof MongoClient): Promise<void> {
  // A client sends nothing until it is used.
  const { metadata } = new Client('mongodb://unused.invalid').options as {
    metadata?: Promise<{ driver: { version: string } }>;
  };
  const version = (await metadata)?.driver.version;
  if (!version?.startsWith('7.')) throw new Error(`it has version ${version}, and idmint needs 7`);
}
