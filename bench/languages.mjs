// The rows of the Python and Java clients. Each program reads a work's name, and answers with its IDs a second.
import { spawn } from 'node:child_process';
import { writeFileSync } from 'node:fs';
import { createInterface } from 'node:readline';
import { fileURLToPath } from 'node:url';
import { compare, MAIN } from './measure.mjs';

async function startServer({ start, freePort, accepts }) {
  const port = await freePort();
  const keys = { orders: { start: 2 ** 32 }, events: { kind: 'snowflake' } };
  await start((server) => {
    writeFileSync(`${server.folder}/idmint.yaml`, JSON.stringify({ initialize: true, keys, server: { port } }));
    return server.start(process.execPath, [MAIN, 'serve'], { ready: () => accepts(port) });
  });
  return `http://127.0.0.1:${port}`;
}

/** `pairs` has each row's work and baseline, with the number of threads that do them. */
async function rowsOf(program, args, env, pairs) {
  const child = spawn(program, args, { env: { ...process.env, ...env }, stdio: ['pipe', 'pipe', 'inherit'] });
  const lines = createInterface({ input: child.stdout })[Symbol.asyncIterator]();
  const measure = (work, threads) => async () => {
    child.stdin.write(`${work} ${threads}\n`);
    const { value, done } = await lines.next();
    if (done) throw new Error(`${program} failed.`);
    return { value: Number(value) };
  };

  const rows = {};
  for (const [name, [work, baseline, threads]] of Object.entries(pairs))
    rows[name] = await compare(measure(work, threads), measure(baseline, threads));
  child.stdin.end();
  return rows;
}

export async function languageRows(servers, folder, { PYTHONS, PYTHON_ENV, JDK, compileJava }) {
  const url = await startServer(servers);
  await compileJava(folder, new URL('JavaRates.java', import.meta.url));
  const script = fileURLToPath(new URL('python_rates.py', import.meta.url));

  const python = await rowsOf(PYTHONS['Python 3.10'], [script, url], PYTHON_ENV, {
    pythonNext: ['next', 'uuid', 1],
    pythonThreads: ['next', 'uuid', 4],
    pythonTake: ['take', 'uuid', 1],
    pythonAsked: ['asked', 'uuid', 1],
  });
  const java = await rowsOf(JDK.java, ['-cp', folder, 'JavaRates', url], undefined, {
    javaHandle: ['handle', 'atomic', 1],
    javaThreads: ['handle', 'atomic', 4],
    javaNamed: ['named', 'atomic', 1],
    javaTake: ['take', 'atomic', 1],
    javaAsked: ['asked', 'atomic', 1],
  });
  return { ...python, ...java };
}
