import { command } from '../../core/commands.js';
import { messageOf } from '../../core/errors.js';
import { has } from '../../core/keys/kinds.js';
import type { KeyInfo, Keys, NodeInfo } from '../../core/types/api.js';
import type { Database } from '../../ledger/database/database.js';
import type { Ledger } from '../../ledger/ledger.js';
import { listNodes } from '../../ledger/nodes/search.js';
import type { Finding } from '../../ledger/store.js';
import { deadline } from '../../runtime/async.js';
import type { Usage } from '../keys/usage.js';
import type { Settings } from '../options/options.js';
import { Cached } from './cached.js';
import { checkClock, checkDeclared, checkKey, checkNode, isHeld, warning, withoutRepeats } from './findings.js';
import { type Diagnosis, judgeDiagnoses, pairsOf } from './shared-servers.js';

const KEEP_SURVEY_MS = 10_000;
const KEEP_SETTINGS_MS = 60_000;

interface Survey {
  /** When it was begun, by this machine's clock. */
  takenAtMs: number;
  /** Those about a key name it. */
  findings: (Finding & { key?: string })[];
  /** Judged by the store's clock when they were read. */
  nodes: (NodeInfo & { held: boolean; renewedAgoMs: number })[];
  /** The databases that gave no node numbers. */
  unread: string[];
}

/**
 * The checks of `idmint doctor`, on a running engine's own connections and shared between all who ask. It leaves out
 * the comparison of a database with its witness, which reads every counter.
 */
export class Inspector {
  readonly #ledger: Ledger;
  readonly #keys: Keys;
  readonly #usage: Usage;
  readonly #settings: Settings;
  readonly #survey: Cached<Survey>;
  readonly #storeFindings: Cached<Finding[]>;
  #declared: Settings['keys'];
  #declarations = 0;

  constructor(ledger: Ledger, keys: Keys, usage: Usage, settings: Settings) {
    const { cluster } = ledger;
    this.#ledger = ledger;
    this.#keys = keys;
    this.#usage = usage;
    this.#settings = settings;
    this.#declared = settings.keys;
    this.#survey = new Cached(cluster.host, KEEP_SURVEY_MS, () => this.#readSurvey());
    this.#storeFindings = new Cached(cluster.host, KEEP_SETTINGS_MS, () => this.#checkStores());
  }

  get strategies(): string[] {
    return [...this.#settings.strategies.keys()];
  }

  /** For a server, which declares its keys after the engine has opened, and again at each reload. */
  compareWith(declared: Settings['keys']): void {
    this.#declared = declared;
    this.#declarations++;
  }

  /** When each loss that left a database behind the other of its pair was found, by this machine's clock. */
  lossTimes(store: string): number[] {
    const { databases, recovery } = this.#ledger.cluster;
    return databases.filter(({ label }) => label === store).flatMap((database) => recovery.lossTimesOf(database));
  }

  /** Keys and nodes. They are read again early if a key or the config has changed, or a database has come or gone. */
  survey(): Promise<Survey> {
    const revisions = this.#ledger.registry.all().reduce((sum, { revision }) => sum + revision, 0);
    return this.#survey.get(`${revisions} ${this.#declarations} ${this.#unreadable()}`);
  }

  /** The settings and clocks of the databases that answer. */
  storeFindings(): Promise<Finding[]> {
    return this.#storeFindings.get(`${this.#unreadable()}`);
  }

  async #readSurvey(): Promise<Survey> {
    const { cluster } = this.#ledger;
    const unreadBefore = this.#unreadable();
    const nowMs = this.#ledger.nowMs();
    const takenAtMs = cluster.host.wallMs();
    const [listed, nodes] = await Promise.all([this.#keys.list(), this.#inTime(listNodes(cluster))]);
    const keys = await this.#usage.withPresentShares(listed);

    const ofKeys = keys.flatMap((key) => this.#checkKey(key, nowMs).map((finding) => ({ ...finding, key: key.name })));
    return {
      takenAtMs,
      findings: [...ofKeys, ...nodes.flatMap((node) => checkNode(node, nowMs))],
      nodes: nodes.map((node) => ({ ...node, held: isHeld(node, nowMs), renewedAgoMs: nowMs - +node.renewedAt })),
      unread: [...new Set([...unreadBefore, ...this.#unreadable()])],
    };
  }

  #checkKey(key: KeyInfo, nowMs: number): Finding[] {
    const findings = checkKey(key, nowMs);
    const record = this.#ledger.registry.known(key.name);
    if (key.retired || key.problem || !record) return findings;

    if (has(key, 'strategy') && !this.#settings.strategies.has(key.strategy)) {
      const lack = `Key "${key.name}" needs the strategy "${key.strategy}", which this server lacks.`;
      findings.push(warning(`${lack} Add it to strategies in the config.`));
    }
    return [...findings, ...checkDeclared(record, this.#declared)];
  }

  async #checkStores(): Promise<Finding[]> {
    const { cluster } = this.#ledger;
    const clocks = cluster.databases
      .filter(isReadable)
      .flatMap((database) => checkClock(database.label, Math.round(cluster.host.wallMs() - database.nowMs())));
    const diagnoses = await Promise.all(cluster.databases.map((database) => this.#diagnose(database)));
    return withoutRepeats([...judgeDiagnoses(diagnoses, pairsOf(cluster)), ...clocks]);
  }

  async #diagnose(database: Database): Promise<Diagnosis> {
    const { label, store } = database;
    if (!isReadable(database)) return { label, findings: [], server: undefined };

    // Not through `database.call`: a check that fails must not take a lane out of use.
    const findings = await this.#inTime(store.diagnose()).catch((error) => [
      warning(
        `its settings could not be checked (${messageOf(error)}). Run: ${command('doctor', database.storeFlags)}`,
      ),
    ]);
    const identifying = this.#settings.witness && store.identifyServer?.();
    const server = identifying && (await this.#inTime(identifying).catch(() => undefined));
    return { label, findings, server };
  }

  #unreadable(): string[] {
    return this.#ledger.cluster.databases.filter((database) => !isReadable(database)).map(({ label }) => label);
  }

  #inTime<T>(work: Promise<T>): Promise<T> {
    const { host, timeoutMs } = this.#ledger.cluster;
    return deadline(host, timeoutMs, work);
  }
}

function isReadable({ standing, health }: Database): boolean {
  return standing.allows('administer') && !health.resting;
}
