import { isAbsolute, resolve } from 'node:path';
import { shellWord } from '../../core/commands.js';
import { flagsByOption, storeFlags } from '../../engine/options/store-flags.js';
import type { Site } from '../../ledger/cluster/site.js';
import { sqlitePath } from '../../stores/sqlite/url.js';
import type { Override } from './overrides.js';

/** Standard input, or a shell's `<(...)`. Another run would find nothing there, or wait for it. */
const PIPED_FILE = /^\/(dev\/stdin$|dev\/fd\/|proc\/self\/fd\/)/;

/**
 * The flags that lead another run to this run's store and config file, from any folder. That run needs no `IDMINT_`
 * variable for it, but does need the variables that the file uses.
 */
export function flagsOfRun(
  site: Site,
  file: string | undefined,
  overrides: Override[],
  isDefaultStore: boolean,
): string {
  if (file === undefined || PIPED_FILE.test(file)) return storeFlags(site);

  const needed = new Set(overrides.map(({ option }) => option));
  // A relative path in the file is relative to the working folder.
  if (isDefaultStore || site.stores.some(isRelative)) needed.add('store');
  if (typeof site.witness === 'object' && isRelative(site.witness)) needed.add('witness');
  // --store takes the place of the file's whole list, and would drop a schema.
  if (needed.has('store') && site.stores.some(({ schema }) => schema)) return storeFlags(site);

  const flags = Object.entries(flagsByOption(site)).flatMap(([option, flag]) => (needed.has(option) ? flag : []));
  return [`--config ${shellWord(resolve(file))}`, ...flags].join(' ');
}

function isRelative({ url }: { url: string }): boolean {
  const path = sqlitePath(url);
  return path !== undefined && !isAbsolute(path);
}
