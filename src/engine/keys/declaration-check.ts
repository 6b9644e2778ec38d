import type { Named } from '../../core/keys/key-fields.js';
import { problemWith } from '../../ledger/format/versions.js';
import type { Ledger } from '../../ledger/ledger.js';
import { deadline } from '../../runtime/async.js';
import { differingFields } from './key-decisions.js';
import { planKeys } from './key-plan.js';

/** A reload that removes a token waits for this check, so the check does not wait out an outage. */
const CATCH_UP_MS = 1000;

/** Refuses what declaring these keys would, and creates none. In an outage it goes by the keys that are known. */
export async function checkDeclared(ledger: Ledger, declared: Map<string, Named>): Promise<void> {
  const unknownKeys = (): Map<string, Named> => new Map([...declared].filter(([name]) => !ledger.registry.known(name)));
  if (unknownKeys().size > 0) {
    await deadline(ledger.cluster.host, CATCH_UP_MS, ledger.registry.catchUp()).catch(() => undefined);
    const refused = planKeys(ledger, unknownKeys()).find(({ action }) => action === 'refuse');
    if (refused) throw refused.error;
  }

  // A plan would also refuse a field that cannot be updated to the declared value, which declaring only warns of.
  for (const [name, named] of declared) {
    const record = ledger.registry.known(name);
    if (record && !problemWith(record)) differingFields(name, record, named);
  }
}
