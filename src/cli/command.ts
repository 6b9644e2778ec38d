import type { Command } from 'commander';

/** The flags that every command takes. */
export interface SharedFlags {
  config?: string;
  store?: string[];
  witness?: string;
  tables?: string;
  json?: boolean;
}

export interface Help {
  summary: string;
  /** Whole command lines. */
  examples: string[];
  /** Paragraphs that come between the flags and the examples. */
  notes?: string;
  /** False for a command that prints no data. */
  json?: boolean;
}

/** The parser of a flag that may be repeated. */
export const repeated = (value: string, earlier: string[] = []): string[] => [...earlier, value];

/** `maxStep` as `--max-step`. */
export const flagOf = (name: string): string => `--${name.replace(/[A-Z]/g, '-$&').toLowerCase()}`;

export const examplesText = (examples: string[]): string => ['\nExample:', ...examples].join('\n  ');

/** Adds a command, such as `show <key>`, with the shared flags. */
export function addCommand(parent: Command, usage: string, { summary, examples, notes, json = true }: Help): Command {
  const command = parent
    .command(usage)
    .description(summary)
    .addHelpText('after', `${notes ? `\n${notes}\n` : ''}${examplesText(examples)}`)
    .option('-c, --config <file>', 'the config file (default: idmint.yaml, if there is one)')
    .option('--store <url>', 'a database; repeat it for several (default: sqlite:idmint.db)', repeated)
    .option('--witness <url|peers>', 'a second record of all that is reserved, as the cluster was set up with')
    .option('--tables <n>', 'counter tables in each database (default: 1)');
  return json ? command.option('--json', 'print JSON') : command;
}
