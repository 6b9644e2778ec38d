import type { Command } from 'commander';
import { periodPrinter } from '../../core/keys/printed-periods.js';
import type { ListedCounter } from '../../core/types/api.js';
import type { KeyOperations } from '../../engine/keys/key-operations.js';
import { addCommand, type SharedFlags } from '../command.js';
import { type Cell, jsonLine, percent, tableText, tell, write } from '../output.js';

type Pages = AsyncIterable<ListedCounter[]>;

export function addCounters(keys: Command): void {
  addCommand(keys, 'counters <key>', {
    summary: "list all of a key's counters, in no set order",
    examples: ['idmint keys counters tickets', 'idmint keys counters invoices --json'],
  }).action(async (key: string, flags: SharedFlags) => {
    const { withReadingEngine } = await import('../with-engine.js');
    await withReadingEngine(flags, async (engine) => {
      const pages = pagesOf(engine.keys, key);
      const { definition } = await engine.record(key);
      const texts = flags.json ? asJson(pages) : asTable(pages, periodPrinter(definition, engine.nowMs()));
      for await (const text of texts) {
        const isRead = await write(text);
        if (!isRead) return;
      }
    });
  });
}

/** The pages that are not empty. */
async function* pagesOf(keys: KeyOperations, key: string): Pages {
  for await (const page of keys.counterPages(key)) if (page.length > 0) yield page;
}

/** One array, with a counter on each line. A failure leaves it open, so that a part cannot pass for the whole. */
async function* asJson(pages: Pages): AsyncIterable<string> {
  let isFirst = true;
  for await (const counters of pages) {
    yield `${isFirst ? '[' : ','}\n${counters.map(jsonLine).join(',\n')}`;
    isFirst = false;
  }
  yield isFirst ? '[]\n' : '\n]\n';
}

async function* asTable(pages: Pages, printPeriod: (period: string) => string): AsyncIterable<string> {
  const widths: number[] = [];
  let isFirst = true;
  for await (const counters of pages) {
    const headings = isFirst ? counters.slice(0, 1).map(headingOf) : [];
    const rows = counters.map((counter) => rowOf(counter, printPeriod(counter.period)));
    yield tableText([...headings, ...rows], widths);
    isFirst = false;
  }
  if (isFirst) tell('The key has no counter in use.');
}

/** All counters of a key are picked by the same things, so any of them gives the heading. */
function headingOf({ scope, params, period }: ListedCounter): Cell[] {
  const picking = [scope && 'SCOPE', ...Object.keys(params), period && 'PERIOD'].filter(Boolean);
  return [...picking, 'RESERVED UP TO', 'USED', 'UPDATED'];
}

function rowOf({ scope, params, maxId, used, updatedAt }: ListedCounter, period: string): Cell[] {
  const picking = [scope, ...Object.values(params), period].filter(Boolean);
  return [...picking, maxId, percent(used), updatedAt];
}
