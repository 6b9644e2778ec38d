import { describe, it } from 'vitest';

/**
 * A `describe` for tests that need programs, given as `{ name: its path, or undefined }`. Where one is missing the
 * tests are skipped with a notice, or fail if IDMINT_REQUIRE_SERVERS=1.
 *
 *     describeWith({ nginx: findProgram('nginx') }, 'behind nginx', () => { ... });
 */
export function describeWith(programs, title, body) {
  const missing = Object.keys(programs).filter((name) => !programs[name]);
  if (missing.length === 0) return describe(title, body);
  const advice = `${missing.join(', ')} not found. Run scripts/install-test-servers.sh.`;
  if (process.env.IDMINT_REQUIRE_SERVERS === '1') {
    return it(title, () => {
      throw new Error(advice);
    });
  }
  // Some reporters hide the console of tests that do not fail.
  process.stderr.write(`Skipping "${title}": ${advice}\n`);
  return describe.skip(title, body);
}
