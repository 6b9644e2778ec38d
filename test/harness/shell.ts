// Commands as a user's shell would run them, outside this checkout's `npm test`.
import { execFile } from 'node:child_process';
import { promisify } from 'node:util';

// What `npm test` exports would point npm at this checkout.
const inherited = Object.entries(process.env).filter(
  ([name]) => !/^(IDMINT_|NODE_ENV|npm_.*(prefix|package|lifecycle))/.test(name),
);

export const USER_ENV = {
  ...Object.fromEntries(inherited),
  npm_config_prefer_offline: 'true',
  npm_config_audit: 'false',
  npm_config_update_notifier: 'false',
  // A compiler that is called fails the install.
  CC: 'false',
  CXX: 'false',
  no_proxy: '*',
};

/** Gives what `line` prints. If it fails, the error shows that too, as compilers report there. */
export async function sh(cwd, line, env = {}) {
  try {
    const { stdout } = await promisify(execFile)('sh', ['-ec', line], { cwd, env: { ...USER_ENV, ...env } });
    return stdout;
  } catch (error) {
    error.message += error.stdout;
    throw error;
  }
}
