// Each client runs in a small program of its own language, whose arguments are URLS, TOKEN and TIMEOUT_MS.
// It reads a command a line, and answers with a line: `ok` and the IDs, or `error`, the code and the message.
// Tabs part the fields. An option is `scope=TEXT`, or a parameter as `NAME=TEXT`.
//
//     next KEY OPTION...
//     take KEY COUNT OPTION...
//     threads KEY THREADS ROUNDS     each thread's IDs in one field; every 50th round is a take of 20
//     close
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import { fileURLToPath } from 'node:url';
import { compileJava, JDK, PYTHON_ENV, PYTHONS } from '../../harness/languages.js';
import { PATIENT_MS } from '../../harness/rig.js';
import { sh } from '../../harness/shell.js';

const beside = (name) => fileURLToPath(new URL(name, import.meta.url));
const classes = mkdtempSync(join(tmpdir(), 'idmint-'));

export const removeClasses = () => rmSync(classes, { recursive: true, force: true });

/** `trust` gives the variables under which a driver trusts a certificate authority. */
export const LANGUAGES = [
  {
    name: 'JavaScript',
    programs: {},
    command: [process.execPath, beside('driver.mjs')],
    trust: (authority) => ({ NODE_EXTRA_CA_CERTS: authority }),
  },
  ...Object.entries(PYTHONS).map(([name, python]) => ({
    name,
    programs: { [name]: python },
    command: [python, beside('driver.py')],
    trust: (authority) => ({ SSL_CERT_FILE: authority }),
  })),
  {
    name: 'Java',
    programs: JDK,
    build: () => compileJava(classes, new URL('Driver.java', import.meta.url)),
    // These options make it start sooner.
    command: [JDK.java, '-XX:TieredStopAtLevel=1', '-XX:+UseSerialGC', '-cp', classes, 'Driver'],
    async trust(authority) {
      const store = `${authority}.p12`;
      await sh(tmpdir(), `keytool -importcert -noprompt -file "${authority}" -keystore "${store}" -storepass public`);
      return { JDK_JAVA_OPTIONS: `-Djavax.net.ssl.trustStore=${store} -Djavax.net.ssl.trustStorePassword=public` };
    },
  },
];

/** A client that runs until the test ends. */
export function drive({ onTestFinished }, { command }, urls, { token = '', timeoutMs = PATIENT_MS, env } = {}) {
  const child = spawn(command[0], [...command.slice(1), [urls].flat().join(), token, `${timeoutMs}`], {
    env: { ...process.env, ...PYTHON_ENV, ...env },
  });
  onTestFinished(() => void child.kill('SIGKILL'));
  const stderr = child.stderr.toArray().then((chunks) => chunks.join(''));
  const exited = once(child, 'exit');
  const lines = createInterface({ input: child.stdout })[Symbol.asyncIterator]();

  async function send(...words) {
    child.stdin.write(`${words.join('\t')}\n`);
    const { value, done } = await lines.next();
    if (done) throw new Error(`The driver ended: ${await stderr}`);
    const [status, ...fields] = value.split('\t');
    if (status === 'ok') return fields;
    throw Object.assign(new Error(fields[1]), { code: fields[0] });
  }

  return {
    next: async (...args) => (await send('next', ...args))[0],
    take: (...args) => send('take', ...args),
    threads: async (...args) => (await send('threads', ...args)).map((ids) => ids.split(' ')),
    close: () => send('close'),
    /** Lets its main thread end, with the client still open. */
    async leave() {
      child.stdin.end();
      return { status: (await exited)[0], stderr: await stderr };
    },
  };
}
