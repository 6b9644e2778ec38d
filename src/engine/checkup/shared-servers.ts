// A witness makes a failover harmless only if that failover cannot take the witness's commits too.
import type { Cluster } from '../../ledger/cluster/cluster.js';
import type { Finding, ServerIdentity } from '../../ledger/store.js';
import { warning } from './findings.js';

const THIS_MACHINE = ['localhost', '127.0.0.1', '[::1]'];

/** What a database has said of itself. */
export interface Diagnosis {
  label: string;
  findings: Finding[];
  /** Undefined if it did not answer, or has no witness to be compared with. */
  server: ServerIdentity | undefined;
}

/** A database and its witness, by their places in the configuration. Labels would not do, as two can be equal. */
export type Pair = [number, number];

export function pairsOf(cluster: Cluster): Pair[] {
  const { databases, members, geometry } = cluster;
  if (!geometry.witness) return [];
  if (databases.some(({ index }) => index === undefined)) return possiblePairs(members.length, databases.length);
  return members.map((member) => [databases.indexOf(member), databases.indexOf(cluster.witnessOf(member) ?? member)]);
}

/** Among peers, any two may be a pair until the stamps have told. A witness that holds no lane comes last. */
export function possiblePairs(members: number, databases: number): Pair[] {
  const places = Array.from({ length: members }, (_, place) => place);
  if (databases > members) return places.map((place) => [place, members]);
  return places.flatMap((place) => places.slice(place + 1).map((other): Pair => [place, other]));
}

/** The databases' findings, less those that a witness makes harmless, and a warning for each pair that is too close. */
export function judgeDiagnoses(diagnoses: Diagnosis[], pairs: Pair[]): Finding[] {
  const paired = pairs.map((pair) => pair.map((place) => diagnoses[place]) as [Diagnosis, Diagnosis]);

  const ofDatabases = diagnoses.flatMap((own) => {
    const partners = paired.filter((pair) => pair.includes(own)).map(([a, b]) => (a === own ? b : a));
    return withoutHarmless(own, partners).map(({ level, message }) => ({ level, message: `${own.label}: ${message}` }));
  });
  return [...ofDatabases, ...paired.flatMap(([a, b]) => checkApart(a, b))];
}

function withoutHarmless(own: Diagnosis, partners: Diagnosis[]): Finding[] {
  if (partners.length === 0) return own.findings;

  const near = partners.find((partner) => !own.server || !partner.server || shareServer(own, partner));
  if (!near) return own.findings.filter(({ failover }) => !failover);

  const why = shareServer(own, near)
    ? `Its pair with ${near.label} is no help, as one failover takes the commits of both.`
    : `Its pair with ${near.label} helps only if that is on another server, which could not be checked.`;
  return own.findings.map((each) => (each.failover ? { ...each, message: `${each.message} ${why}` } : each));
}

function checkApart(a: Diagnosis, b: Diagnosis): Finding[] {
  const both = [a.label, b.label].sort().join(' and ');
  const risk = 'one fault or restore can take the same commits from both';

  if (shareServer(a, b)) return [warning(`${both} share a server or its replicas, so ${risk}. Move one.`)];
  if (!overlap(hostsOf(a.label), hostsOf(b.label))) return [];
  return [warning(`${both} are reached at one host. If they share a machine, ${risk}. Move one.`)];
}

/** A replica counts, as a failover puts it in its source's place. */
function shareServer({ server: a }: Diagnosis, { server: b }: Diagnosis): boolean {
  if (!a || !b) return false;
  return (
    overlap(a.names, b.names) ||
    overlap(a.replicates, [...b.knownToReplicasAs, ...b.replicates]) ||
    overlap(b.replicates, a.knownToReplicasAs)
  );
}

function overlap(some: string[], others: string[]): boolean {
  return some.some((each) => others.includes(each));
}

/** The machines in a database's label. A file is on this one. */
function hostsOf(label: string): string[] {
  const [, list = 'localhost'] = /^(?!sqlite:)[\w+]+:\/\/([^/]+)/.exec(label) ?? [];
  const hosts = list.split(',').map((host) => host.toLowerCase().replace(/:\d+$/, ''));
  return hosts.map((host) => (THIS_MACHINE.includes(host) ? 'localhost' : host));
}
