import { type Tally, tally } from '../ledger/healing/differences.js';
import type { Ledger } from '../ledger/ledger.js';
import { findLasting } from './operations.js';

const THIS_MACHINE = ['localhost', '127.0.0.1', '[::1]'];

/** Whether each database and its witness are apart, and agree. They are compared only if all are up. */
export async function checkPairs(ledger: Ledger): Promise<{ differences: Tally | null; warnings: string[] }> {
  const lanes = ledger.cluster.lanes.status();
  const warnings = lanes.flatMap(({ store, witness }) => {
    if (!witness || !hostsOf(store).some((host) => hostsOf(witness).includes(host))) return [];
    const both = [store, witness].sort().join(' and ');
    return `${both} share a server, so one fault or restore can take the same commits from both. Move one.`;
  });
  if (lanes.some(({ state }) => state !== 'up')) return { differences: null, warnings };

  const lasting = await findLasting(ledger);
  const { keys, counters, nodes } = tally(lasting);
  if (lasting.length > 0) {
    const behind = [...new Set(lasting.map(({ behind }) => behind.label))].join(' and ');
    warnings.push(
      `${keys} key(s), ${counters} counter(s) and ${nodes} node number(s) are behind in ${behind}, ` +
        'as after a restore or a crash. They are safe while the other of the pair loses nothing. Run idmint repair to level them.',
    );
  }
  return { differences: { keys, counters, nodes }, warnings };
}

/** The machines in a database's label. A file is on this one. */
function hostsOf(label: string): string[] {
  const [, list = 'localhost'] = /^(?!sqlite:)\w+:\/\/([^/]+)/.exec(label) ?? [];
  const hosts = list.split(',').map((host) => host.toLowerCase().replace(/:\d+$/, ''));
  return hosts.map((host) => (THIS_MACHINE.includes(host) ? 'localhost' : host));
}
