import { openEngine, systemPlatform } from '../../src/engine/open.js';
import { startServer } from '../../src/server/server.js';
import { readServerSettings } from '../../src/server/settings.js';

/**
 * A server in this process, on a port of its own. It takes what a config file holds, and `memory:` if that names no
 * store. `logs` has each line as `{ level, message, ...fields }`.
 *
 *     const service = await startService({ keys: ['orders'], server: { tokens } });
 *     onTestFinished(service.stop);
 *     const { status, body } = await service.call('POST /v1/ids/orders', { token });
 */
export async function startService({ server = {}, ...options } = {}, platform = systemPlatform()) {
  const logs = [];
  const record = (level) => [level, (fields, message) => logs.push({ level, message, ...fields })];
  const logger = Object.fromEntries(['debug', 'info', 'warn', 'error'].map(record));
  const settings = readServerSettings({ port: 0, drainSeconds: 0, ...server });
  const engine = await openEngine({ store: 'memory:', initialize: true, logger, ...options }, platform);
  const running = await startServer(engine, settings, logger).catch(async (error) => {
    await engine.close();
    throw error;
  });
  const { url, port, respPort } = running;
  return {
    url,
    port,
    respPort,
    engine,
    logs,
    call: (route, options) => call(url, route, options),
    reload: (changed) => running.reload(readServerSettings({ ...server, ...changed })),
    stop: () => running.close().then(() => engine.close()),
  };
}

/** One request, such as 'PUT /v1/keys/a'. A `body` that is not text is sent as JSON, and a JSON reply is parsed. */
export async function call(url, route, { token, body, headers } = {}) {
  const [method, path] = route.split(' ');
  const response = await fetch(url + path, {
    method,
    headers: { ...(token && { authorization: `Bearer ${token}` }), ...headers },
    body: body === undefined || typeof body === 'string' || Buffer.isBuffer(body) ? body : JSON.stringify(body),
  });
  const text = await response.text();
  const isJson = text !== '' && /json/.test(response.headers.get('content-type'));
  return {
    status: response.status,
    headers: Object.fromEntries(response.headers),
    body: isJson ? JSON.parse(text) : text,
  };
}
