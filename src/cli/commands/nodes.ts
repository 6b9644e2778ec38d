import type { Command } from 'commander';
import { addCommand, type SharedFlags } from '../command.js';
import { printJson, printTable, tell } from '../output.js';

export function addNodes(program: Command): void {
  addCommand(program, 'nodes', {
    summary: 'list node numbers, their holders and their clocks',
    examples: ['idmint nodes'],
  }).action(async (flags: SharedFlags) => {
    const { withReadingEngine } = await import('../with-engine.js');
    const [nodes, nowMs] = await withReadingEngine(
      flags,
      async (engine) => [await engine.nodes(), engine.nowMs()] as const,
    );
    if (flags.json) return printJson(nodes);
    if (nodes.length === 0) return tell('No process has taken a node number yet.');
    printTable([
      ['NODE', 'STATE', 'HOLDER', 'HORIZON', 'RENEWED', 'CLOCK OFFSET', 'CLOCK ROLLBACK'],
      ...nodes.map(({ node, holder, horizon, renewedAt, clockOffsetMs, clockRollbackMs }) => [
        node,
        horizon.getTime() <= nowMs ? 'free' : holder === null ? 'released' : 'held',
        holder,
        horizon,
        renewedAt,
        `${clockOffsetMs > 0 ? '+' : ''}${clockOffsetMs} ms`,
        clockRollbackMs ? `${clockRollbackMs} ms` : null,
      ]),
    ]);
  });
}
