import type { Command } from 'commander';
import { addCommand } from '../command.js';
import type { ConfigFlags } from '../config/overrides.js';

export function addServe(program: Command): void {
  addCommand(program, 'serve', {
    summary: 'run the HTTP service and its console',
    examples: ['idmint serve', 'idmint serve --config idmint.yaml --port 8080 --workers auto'],
    json: false,
  })
    .option('--host <address>', 'where to listen (default: 127.0.0.1)')
    .option('--port <n>', 'the HTTP port; 0 picks a free one (default: 7070)')
    .option('--workers <n>', 'processes that share the port, or auto for one a core (default: 1)')
    .option('--resp-port <n>', 'also speak the Redis protocol, on this port')
    .action(async (flags: ConfigFlags) => {
      const { serve } = await import('../serving/serve.js');
      await serve(flags);
    });
}
