import { hostname } from 'node:os';
import { atStart } from '../ledger/cluster/database.js';
import { Ledger, type StoreOpener } from '../ledger/ledger.js';
import type { Store, StoreOptions } from '../ledger/store.js';
import { type Host, systemHost } from '../runtime/host.js';
import { openStore } from '../stores/open-store.js';
import { Engine } from './engine.js';
import { readOptions, type Settings } from './options.js';

/** What an engine runs on. A simulation brings its own; `idmint bench` opens scratch stores. */
export interface Platform {
  host: Host;
  hostName: string;
  pid: number;
  openStore(url: string, options: StoreOptions): Promise<Store>;
}

export const systemPlatform = (): Platform => ({ host: systemHost, hostName: hostname(), pid: process.pid, openStore });

export async function openEngine(options: unknown, platform = systemPlatform()): Promise<Engine> {
  const settings = readOptions(options);
  const engine = new Engine(await openLedger(settings, platform), settings);
  try {
    await engine.start(settings.keys);
    return engine;
  } catch (error) {
    await engine.close();
    throw atStart(error);
  }
}

function openLedger(settings: Settings, { host, hostName, pid, openStore }: Platform): Promise<Ledger> {
  const { stores, timeoutMs, logger, node } = settings;
  const openers = stores.map(
    (url): StoreOpener =>
      (onLost) =>
        openStore(url, { timeoutMs, onLost }),
  );
  return Ledger.open(openers, settings, { host: hostName, pid, node }, { host, logger, timeoutMs });
}
