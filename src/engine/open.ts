import { createHash } from 'node:crypto';
import { hostname } from 'node:os';
import type { MintOptions, StoreConfig } from '../core/types/api.js';
import type { Site } from '../ledger/cluster/site.js';
import type { Environment } from '../ledger/database/environment.js';
import { atStart } from '../ledger/database/refusals.js';
import { Ledger, type LedgerListener } from '../ledger/ledger.js';
import type { Finding, Store, StoreOptions } from '../ledger/store.js';
import { type Host, systemHost } from '../runtime/host.js';
import { openStore } from '../stores/open-store.js';
import { Engine } from './engine.js';
import { LiveKeys } from './keys/live-keys.js';
import { readOptions, type Settings } from './options/options.js';
import { storeFlags } from './options/store-flags.js';

/** What an engine runs on. A simulation brings its own; `idmint bench` opens scratch stores. */
export interface Platform {
  host: Host;
  hostName: string;
  pid: number;
  /** The command line's own way to name the store in advice, in place of flags that are worked out from the options. */
  storeFlags?: string;
  /** Set for a check or a dry run, which leaves a store of an old format as it is, and follows no move. */
  onlyLooks?: boolean;
  openStore(url: string, options: StoreOptions & Pick<MintOptions, 'background'>): Promise<Store>;
}

/** An engine and the ledger behind it, which closes with it. */
export interface Opened {
  engine: Engine;
  ledger: Ledger;
}

export const systemPlatform = (): Platform => ({ host: systemHost, hostName: hostname(), pid: process.pid, openStore });

export async function openEngine(options: unknown, platform = systemPlatform()): Promise<Engine> {
  return (await openWithLedger(options, platform)).engine;
}

/** For operations on the ledger itself, such as a repair. */
export async function openWithLedger(options: unknown, platform: Platform): Promise<Opened> {
  const settings = readOptions(options);
  const live = new LiveKeys();
  const ledger = await openLedger(settings, platform, live);
  const engine = new Engine(ledger, live, settings);
  try {
    await engine.start(settings.keys);
    return { engine, ledger };
  } catch (error) {
    await engine.close();
    throw atStart(error);
  }
}

const digest = (text: string): string => createHash('sha256').update(text).digest('hex');

export function environmentOf(settings: Settings, platform: Platform, site: Site = settings): Environment {
  const { logger, timeoutMs } = settings;
  return { host: platform.host, logger, timeoutMs, digest, storeFlags: platform.storeFlags ?? storeFlags(site) };
}

function openLedger(settings: Settings, platform: Platform, listener: LedgerListener): Promise<Ledger> {
  const { stores, witness, tables, next, initialize, timeoutMs, logger, node, background } = settings;
  const { hostName, pid } = platform;
  // After a snapshot or a move a store is opened again, perhaps from another working folder.
  const absoluteUrls = new WeakMap<StoreConfig, string>();
  const openStore = async (address: StoreConfig, onLost: () => void): Promise<Store> => {
    const { url, ...access } = address;
    // A store connects on first use, so it has its label before it can report a setting.
    const onLossy = onceEach((reason) => logger.warn({ store: store.label, reason }, 'store can lose commits'));
    const options = { ...access, timeoutMs, background, onLost, onLossy };
    const store = await platform.openStore(absoluteUrls.get(address) ?? url, options);
    if (store.absoluteUrl) absoluteUrls.set(address, store.absoluteUrl);
    return store;
  };

  return Ledger.open({
    site: { stores, witness, tables },
    next,
    openStore,
    environmentAt: (site) => environmentOf(settings, platform, site),
    initialize,
    onlyLooks: platform.onlyLooks ?? false,
    background,
    holder: { host: hostName, pid, node },
    listener,
  });
}

/** Reports each finding only once, since every new connection finds the same settings again. */
function onceEach(report: (message: string) => void): (finding: Finding) => void {
  const reported = new Set<string>();
  return ({ message }) => {
    if (!reported.has(message)) report(message);
    reported.add(message);
  };
}
