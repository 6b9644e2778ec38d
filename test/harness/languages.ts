// The programs that run the Python and Java clients. Nothing here needs vitest.
import { execFile } from 'node:child_process';
import { existsSync, readdirSync } from 'node:fs';
import { homedir } from 'node:os';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';
import { findProgram } from './servers.js';

export const CLIENTS = fileURLToPath(new URL('../../clients', import.meta.url));

function condaPython(folder) {
  const path = join(process.env.XDG_CACHE_HOME ?? join(homedir(), '.cache'), 'idmint', folder, 'bin/python');
  return existsSync(path) ? path : undefined;
}

export const PYTHONS = { 'Python 3.10': condaPython('python'), 'Python with no GIL': condaPython('python-no-gil') };
export const PYTHON_ENV = { PYTHONPATH: join(CLIENTS, 'python'), PYTHONDONTWRITEBYTECODE: '1', PYTHONUTF8: '1' };
export const JDK = { java: findProgram('java'), javac: findProgram('javac'), jar: findProgram('jar') };

/** Compiles the Java client and a program that uses it into `folder`, which is then the class path. */
export async function compileJava(folder, program) {
  const sources = readdirSync(join(CLIENTS, 'java/idmint')).map((name) => join(CLIENTS, 'java/idmint', name));
  await promisify(execFile)(JDK.javac, ['--release', '17', '-d', folder, ...sources, fileURLToPath(program)]);
}
