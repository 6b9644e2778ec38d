import { SERVER_FLAGS } from '../../core/commands.js';
import { MintError } from '../../core/errors.js';
import { FieldError } from '../../core/fields.js';
import { isMemory } from '../../engine/options/store-options.js';
import type { Report } from '../../server/figures/report.js';
import { tryPort } from '../../server/listen.js';
import { type ServerSettings, workersWanted } from '../../server/settings.js';
import { type Config, readConfig } from '../config/config.js';
import type { ConfigFlags } from '../config/overrides.js';
import { LineWriter } from '../line-writer.js';
import { type Log, openLog } from './log.js';
import { type Plan, planOf, type Serving } from './plan.js';
import { Reloader } from './reloader.js';
import { reloadSignal, stopSignal } from './signals.js';

/** Serves until SIGTERM or SIGINT, and then ends the process. */
export async function serve(flags: ConfigFlags): Promise<void> {
  const stop = stopSignal();
  const wasReloadAsked = reloadSignal();
  const config = await readConfig(flags);
  try {
    const configured = planOf(config);
    const { settings } = configured;
    const workers = countWorkers(settings, config);
    const log = openLog(settings.logLevel);
    const { logger } = log;
    const reloader = new Reloader(flags, { config, plan: configured }, log);
    const plan = { ...configured, settings: await withPorts(settings) };
    config.announceDefaultStore();
    const serving = await start(plan, workers, log, (report) => ({ ...report, reloadFailed: reloader.hasFailed }));

    const { port, respPort } = plan.settings;
    logger.info({ url: serving.url, host: settings.host, port, respPort, workers }, 'listening');
    greet(serving, plan.settings);
    void reloader.run(serving, wasReloadAsked);

    logger.info({ signal: await stop }, 'stopping');
    reloader.stop();
    await serving.stop();
    logger.info({}, 'stopped');
    await log.finish();
  } catch (error) {
    // This goes to whoever started the server, and to no caller.
    if (error instanceof MintError)
      error.message = error.message.replaceAll(SERVER_FLAGS, () => config.platform.storeFlags);
    throw config.locate(error);
  }
  // A strategy's module may have left a timer or a socket open.
  process.exit();
}

/** `complete` adds the figures that only this process has. */
async function start(plan: Plan, workers: number, log: Log, complete: (report: Report) => Report): Promise<Serving> {
  if (workers > 1) return (await import('./workers.js')).startWorkers(plan, workers, log.logger, complete);
  const { startInstance } = await import('./instance.js');
  return startInstance(plan, log, { gather: async (own) => complete(own()), isReplacement: false });
}

function countWorkers({ workers }: ServerSettings, { settings: { node, stores } }: Config): number {
  const count = workersWanted(workers);
  const clash = stores.some(isMemory)
    ? 'each would have its own memory: store and give the same IDs. Use 1 worker, or a store such as sqlite:idmint.db.'
    : node !== undefined && `they cannot share node ${node}. Use 1 worker, or leave node out.`;
  if (count === 1 || !clash) return count;
  throw new FieldError(['server', 'workers'], `with ${count} workers, ${clash}`, 'INVALID_CONFIG');
}

/** A port in use is found before anything is reserved. Port 0 is settled here, so that every worker gets the same. */
async function withPorts(settings: ServerSettings): Promise<ServerSettings> {
  const { host, respPort } = settings;
  const port = await tryPort(host, settings.port, 'port');
  const found = respPort === undefined ? undefined : await tryPort(host, respPort, 'respPort');
  return found === port ? withPorts(settings) : { ...settings, port, respPort: found };
}

function greet({ url, sampleKey }: Serving, { tokens, allowAnonymous, respPort }: ServerSettings): void {
  const token = tokens.length > 0 && !allowAnonymous ? '-H "Authorization: Bearer $TOKEN" ' : '';
  const redis = respPort ? `, and for the Redis protocol on port ${respPort}` : '';
  const example = sampleKey ? `${token}${url}/v1/ids/${encodeURIComponent(sampleKey)}` : `${url}/readyz`;
  // `print` would wait for a terminal that is paused.
  new LineWriter(process.stdout).write(`idmint is listening on ${url}${redis}. Try:\n  curl ${example}\n`);
}
