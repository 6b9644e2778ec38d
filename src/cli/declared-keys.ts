// `keys plan` and `keys apply`.

import { invalid, MintError, messageOf } from '../core/errors.js';
import { describeFields } from '../core/keys/change-text.js';
import type { Engine } from '../engine/engine.js';
import type { PlannedKey } from '../engine/keys/key-plan.js';
import { ROWS_AT_ONCE } from '../ledger/store.js';
import { inParallel } from '../runtime/async.js';
import type { SharedFlags } from './command.js';
import type { Config } from './config/config.js';
import { printJson, printTable, tell } from './output.js';
import { withEngine, withReadingEngine } from './with-engine.js';

/** The statuses 1 and 2 are for a failure and a wrong call, as in every command. */
const WOULD_CHANGE = 3;

const NOTES: Partial<Record<Line['action'], string>> = {
  retired: 'It is declared, and stays retired. To revive it, see idmint keys create --help.',
  undeclared: 'It is only in the store, and stays as it is.',
};

/** What is printed of one key. */
interface Line extends Pick<PlannedKey, 'key' | 'from' | 'to'> {
  action: PlannedKey['action'] | 'failed';
  note: string | null;
}

const isChange = ({ action }: Line): boolean => action === 'create' || action === 'update';
const countOf = (lines: Line[], wanted: Line['action']): number =>
  lines.filter(({ action }) => action === wanted).length;

export async function plan(flags: SharedFlags): Promise<void> {
  const lines = await withReadingEngine(flags, readPlan);
  printLines(lines, false, flags);
  throwIfRefused(lines);

  if (!lines.some(isChange)) return tell('There is nothing to change.');
  tell(`${countOf(lines, 'create')} key(s) to create, and ${countOf(lines, 'update')} to update. Nothing was changed.`);
  process.exitCode = WOULD_CHANGE;
}

export async function apply(flags: SharedFlags): Promise<void> {
  const lines = await withEngine(flags, {}, async (engine, config) => {
    const planned = await readPlan(engine, config);
    return countOf(planned, 'refuse') > 0 ? planned : carryOut(planned, engine, config);
  });
  printLines(lines, countOf(lines, 'refuse') === 0, flags);
  throwIfRefused(lines);

  const done = `Created ${countOf(lines, 'create')} key(s), and updated ${countOf(lines, 'update')}.`;
  const failures = countOf(lines, 'failed');
  if (failures > 0) throw new Error(`${done} ${failures} failed: see the details of each, and apply again.`);
  tell(lines.some(isChange) ? `${done} Running processes follow within 5 s.` : 'There is nothing to change.');
}

async function readPlan(engine: Engine, { settings, locate }: Config): Promise<Line[]> {
  // A job that runs in the wrong folder would otherwise pass.
  if (settings.keys.size === 0) throw invalid('No keys are declared. Name a config file that has some, with --config.');

  const planned = await engine.keys.plan(settings.keys);
  return planned.map(({ error, ...line }) => ({
    ...line,
    note: error ? messageOf(locate(error)) : (NOTES[line.action] ?? null),
  }));
}

/** Gives the lines as it turned out, since someone else may have changed a key after the plan was made. */
async function carryOut(planned: Line[], { keys }: Engine, { settings, locate }: Config): Promise<Line[]> {
  const lines = new Map(planned.map((line) => [line.key, line]));
  let outage: MintError | undefined;

  await inParallel(planned.filter(isChange), ROWS_AT_ONCE, async (line) => {
    const { key } = line;
    try {
      // Each of thousands of keys would otherwise wait out its own time.
      if (outage) throw outage;
      const { record, effect } = await keys.apply(key, settings.keys.get(key) ?? {});
      const { from = {}, to = {} } = effect ?? {};
      const action = effect?.action === 'create' ? 'create' : effect ? 'update' : record.retired ? 'retired' : 'keep';
      lines.set(key, { key, action, from, to, note: NOTES[action] ?? null });
    } catch (error) {
      if (error instanceof MintError && error.retryable) outage = error;
      lines.set(key, { ...line, action: 'failed', note: messageOf(locate(error)) });
    }
  });
  return [...lines.values()];
}

/** A key that is as it is declared gets no line, so that a review shows only what needs a look. */
function printLines(lines: Line[], applied: boolean, { json }: SharedFlags): void {
  const shown = lines.filter(({ action }) => action !== 'keep');
  const rows = shown.map((line) => [line.key, line.action, line.note ?? describeFields(line)]);

  if (json) printJson({ applied, keys: shown, unchanged: lines.length - shown.length });
  else if (rows.length > 0) printTable([['KEY', 'ACTION', 'DETAILS'], ...rows]);
}

function throwIfRefused(lines: Line[]): void {
  const refused = lines.filter(({ action }) => action === 'refuse').map(({ key }) => `"${key}"`);
  if (refused.length === 0) return;

  const named = `${refused.slice(0, 10).join(', ')}${refused.length > 10 ? ', ...' : ''}`;
  const message = `${refused.length} key(s) are refused: ${named}. Nothing was changed, nor can be until they are mended.`;
  throw new MintError('INVALID_CONFIG', message);
}
