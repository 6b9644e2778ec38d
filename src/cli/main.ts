#!/usr/bin/env node
import { createRequire } from 'node:module';
import { Command } from 'commander';
import { addBench } from './commands/bench.js';
import { addDoctor } from './commands/doctor.js';
import { addImport } from './commands/import.js';
import { addMigrate } from './commands/migrate.js';
import { addNodes } from './commands/nodes.js';
import { addRepair } from './commands/repair.js';
import { addServe } from './commands/serve.js';
import { reportFailure } from './failure.js';

const { version } = createRequire(import.meta.url)('../../package.json') as { version: string };

const program = new Command('idmint')
  .description('IDs that never repeat.')
  .version(version)
  .addHelpText('after', '\nExample:\n  idmint keys create orders\n  idmint next orders')
  .showHelpAfterError('Add --help to see how to call it.')
  .exitOverride();

// Every run loads all of these, so each imports what is heavy only in its action.
addServe(program);
addNodes(program);
addDoctor(program);
addRepair(program);
addMigrate(program);
addImport(program);
addBench(program);

await program.parseAsync().catch(reportFailure);
