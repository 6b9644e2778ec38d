// A wall clock of its own for a child process, through libfaketime. Nothing here needs vitest.
import { existsSync, readdirSync, renameSync, writeFileSync } from 'node:fs';

const library = readdirSync('/usr/lib')
  .map((folder) => `/usr/lib/${folder}/faketime/libfaketimeMT.so.1`)
  .find(existsSync);

/** For `describeWith`. */
export const faketimePrograms = { libfaketime: library };

/** Processes started with its `env` see the true time plus the offset last `set`. It lives in `file`. */
export function fakeClock(file) {
  const clock = {
    // Node aborts if the monotonic clock goes back too.
    env: { LD_PRELOAD: library, FAKETIME_TIMESTAMP_FILE: file, FAKETIME_NO_CACHE: '1', DONT_FAKE_MONOTONIC: '1' },
    set(seconds) {
      // The file is read at every look at the clock, so it must never be half written.
      writeFileSync(`${file}.new`, `${seconds < 0 ? '' : '+'}${seconds}\n`);
      renameSync(`${file}.new`, file);
      return clock;
    },
  };
  return clock.set(0);
}
