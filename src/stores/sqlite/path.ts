import { accessSync, constants, existsSync, realpathSync, statSync } from 'node:fs';
import { basename } from 'node:path';
import { MintError, show } from '../../core/errors.js';
import type { StoreOptions } from '../../ledger/store.js';
import { mountPoints } from './linux.js';

const TWO_PATHS = 'Each path to a file has its own journal, so IDs could repeat.';

/** The path that a `sqlite:` URL names. */
export function parsePath(url: string, { scratch }: StoreOptions): string {
  const path = url.replace(/^sqlite:(\/\/)?/i, '');
  if (path === '' || path === ':memory:') {
    throw new MintError(
      'INVALID_CONFIG',
      `store: ${show(url)} names no file. Use sqlite:PATH, or memory: for unit tests.`,
    );
  }

  // A file that has such a name already holds someone's counters, and a scratch file takes its name from theirs.
  const looksLikeUri = /^file:/i.test(path) || basename(path).includes('?');
  if (looksLikeUri && !scratch && !existsSync(path)) {
    throw new MintError(
      'INVALID_CONFIG',
      'store: a sqlite: URL takes a plain path, with no "file:" before it and no "?" options after it. ' +
        'They would become part of the name of a new, empty file. Write it as sqlite:ids.db.',
    );
  }
  return path;
}

/** The one name under which all processes find the file and its journal: symbolic links are followed. */
export function solePath(path: string): string {
  const real = realpathSync.native(path);
  // SQLite would quietly open such a file for reading only.
  accessSync(real, constants.W_OK);

  const stats = statSync(real);
  if (!stats.isFile()) throw new Error('Unable to open it, as it is not a file');
  if (stats.nlink > 1) {
    throw new MintError(
      'INVALID_CONFIG',
      `The file has ${stats.nlink} hard links. ${TWO_PATHS} Stop the processes that use the other names, and ` +
        'remove those names. A symbolic link is safe.',
    );
  }
  return real;
}

export function refuseMountedFile(path: string): void {
  if (!mountPoints().includes(path)) return;
  throw new MintError(
    'INVALID_CONFIG',
    `The file is mounted by itself, without its folder. ${TWO_PATHS} Mount the folder, and move into it any -wal ` +
      'file that lies beside this path.',
  );
}
