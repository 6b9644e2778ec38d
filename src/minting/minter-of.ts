import type { Definition } from '../core/keys/definition.js';
import { has } from '../core/keys/kinds.js';
import type { BlockCipher } from '../core/template/scramble.js';
import type { Template } from '../core/template/template.js';
import type { Strategy } from '../core/types/api.js';
import type { CounterBuffers } from './buffers.js';
import type { Minter } from './minter.js';
import { PrintedMinter, type PrintedParts } from './printed.js';
import { strategyPrinter, templatePrinter } from './printers.js';
import { ScopedSequenceMinter } from './scoped-sequence.js';
import { SequenceMinter } from './sequence.js';
import { SnowflakeMinter } from './snowflake.js';

export interface MinterParts extends Omit<PrintedParts, 'printer' | 'buffers'> {
  definition: Definition;
  template: Template | undefined;
  /** Every key that has counters needs them. */
  buffers: CounterBuffers | undefined;
  /** A client has neither, and leaves the keys that need them to the servers. */
  cipher?: BlockCipher;
  strategies?: Map<string, Strategy>;
}

/** The minter for any key, whether its values and its node number come from the store or through a server. */
export function minterOf(parts: MinterParts): Minter {
  const { key, definition, template, context, nodes, runwaySeconds, cipher, strategies } = parts;
  if (has(definition, 'layout')) {
    return new SnowflakeMinter(key, definition, runwaySeconds, context, nodes);
  }

  const buffers = parts.buffers as CounterBuffers;
  if (template) return new PrintedMinter({ ...parts, buffers, printer: templatePrinter(template, cipher) });
  if (has(definition, 'strategy')) {
    const printer = strategyPrinter(key, definition.strategy, strategies?.get(definition.strategy));
    return new PrintedMinter({ ...parts, buffers, printer });
  }
  return definition.scoped
    ? new ScopedSequenceMinter(key, definition, buffers)
    : new SequenceMinter(key, buffers.of(''));
}
