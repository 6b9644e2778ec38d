import type { Finding, ServerIdentity } from '../../ledger/store.js';
import type { Attempt } from './connection.js';
import { serverCode } from './errors.js';

const ARBITER =
  'The replica set has an arbiter, which holds no data. Every write waits for a majority, so all can stop while one ' +
  'other member is down. Replace the arbiter with a member that holds data.';
const NO_JOURNAL =
  'writeConcernMajorityJournalDefault is false, as it is for a set with members that keep their data in memory. ' +
  'Those lose commits when they restart, and IDs can then repeat. Give every voting member a disk, and set it to true.';

export async function diagnose(attempt: Attempt): Promise<Finding[]> {
  const { arbiters } = await attempt.admin({ hello: 1 });
  // Only a user with the role clusterMonitor may read this.
  const settings = await attempt.admin({ replSetGetConfig: 1 }).catch((error: unknown) => {
    if (serverCode(error) === undefined) throw error;
  });

  const findings: Finding[] = [];
  if (settings?.config.writeConcernMajorityJournalDefault === false) {
    findings.push({ level: 'danger', message: NO_JOURNAL });
  }
  if (arbiters?.length > 0) findings.push({ level: 'warning', message: ARBITER });
  return findings;
}

/** A set is named by its primary's process. Its own name and hosts would not do: many are rs0 on localhost. */
export async function identifyServer(attempt: Attempt): Promise<ServerIdentity> {
  const { topologyVersion } = await attempt.admin({ hello: 1 });
  return { names: [`mongodb ${topologyVersion.processId}`], knownToReplicasAs: [], replicates: [] };
}
