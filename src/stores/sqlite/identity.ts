import { statSync } from 'node:fs';

/** Tells a file from another that takes its name; undefined if there is none. It opens nothing, so it drops no lock. */
export function identityOf(path: string): string | undefined {
  const stats = statSync(path, { bigint: true, throwIfNoEntry: false });
  return stats && `${stats.dev}:${stats.ino}`;
}
