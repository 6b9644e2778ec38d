import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { onTestFinished } from 'vitest';
import { accepts, freePort, Server } from '../harness/servers.js';

const WORKERD = fileURLToPath(new URL('node_modules/.bin/workerd', import.meta.url));

/** Bundles the app's `worker.js` and serves it. All that it fetches goes to `idmintPort`. */
export async function startWorkerd(app, idmintPort, { compatibilityDate, flags = [], variables = {} }) {
  const port = await freePort();
  const bindings = Object.entries(variables).map(([name, text]) => `(name = "${name}", text = "${text}")`);
  const config = join(app.folder, 'workerd.capnp');
  writeFileSync(
    config,
    `using Workerd = import "/workerd/workerd.capnp";
    const config :Workerd.Config = (
      sockets = [(name = "http", address = "127.0.0.1:${port}", http = (), service = "worker")],
      services = [
        (name = "idmint", external = (address = "127.0.0.1:${idmintPort}", http = ())),
        (name = "worker", worker = (
          modules = [(name = "bundle.js", esModule = embed "bundle.js")],
          compatibilityDate = "${compatibilityDate}",
          compatibilityFlags = ${JSON.stringify(flags)},
          bindings = [${bindings.join(', ')}],
          globalOutbound = "idmint",
        )),
      ],
    );`,
  );
  await app.run('npx esbuild worker.js --bundle --format=esm --outfile=bundle.js');

  const workerd = new Server();
  onTestFinished(() => workerd.stop());
  await workerd.start(WORKERD, ['serve', config], { ready: () => accepts(port) });
  return { workerd, port };
}
