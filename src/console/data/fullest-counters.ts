import { useEffect, useState } from 'preact/hooks';
import type { CounterPage, Key, NamedCounter } from '../../core/types/console-replies.js';
import { type Call, consolePathOf, type Failure } from './http.js';
import { outcomeOf, RETRY_MS } from './requests.js';

const MAX_KEPT = 50;
const HIDDEN_CHECK_MS = 500;

/** How far one reading of a key's counters has got. */
export interface Reading {
  /** The fullest of those that were read, in falling order. */
  fullest: NamedCounter[];
  read: number;
  state: 'reading' | 'whole' | 'stopped';
  /** Of the latest request. */
  failure?: Failure;
}

const BEGUN: Reading = { fullest: [], read: 0, state: 'reading' };

export const idOf = ({ scope, params, period }: NamedCounter): string => JSON.stringify([scope, params, period]);

/**
 * Reads all of a key's counters, a page at a time while the tab is in view, and keeps only the fullest. A key may have
 * millions, so it starts again only when `basis` changes.
 */
export function useFullestCounters(call: Call, key: Key, basis: string): Reading {
  const [shown, setShown] = useState(BEGUN);
  useEffect(() => {
    let isWanted = true;
    const pause = (ms: number): Promise<void> => new Promise((resolve) => setTimeout(resolve, ms));

    async function readAll(): Promise<void> {
      let reading = BEGUN;
      let query = '';
      while (isWanted && reading.state === 'reading') {
        if (document.hidden) {
          await pause(HIDDEN_CHECK_MS);
          continue;
        }

        const { value: page, failure } = await outcomeOf(
          call<CounterPage>('GET', `${consolePathOf(key)}/counters${query}`),
        );
        reading = page ? withPage(reading, page) : { ...reading, failure, state: stateAfter(failure) };
        if (isWanted) setShown(reading);

        if (page?.cursor) query = `?cursor=${encodeURIComponent(page.cursor)}`;
        if (failure) await pause(RETRY_MS);
      }
    }

    setShown(BEGUN);
    void readAll();
    return () => {
      isWanted = false;
    };
  }, [key.name, basis]);
  return shown;
}

/** A page that was refused would be refused again. After any other failure, the same page is asked for once more. */
function stateAfter(failure: Failure | undefined): Reading['state'] {
  return failure?.isRefusal ? 'stopped' : 'reading';
}

function withPage({ fullest, read }: Reading, { counters, cursor }: CounterPage): Reading {
  // A counter that is in use may come twice, and then its higher reading stays.
  const kept = new Map<string, NamedCounter>();
  for (const counter of [...fullest, ...counters].sort(fullerFirst)) {
    if (kept.size === MAX_KEPT) break;
    if (!kept.has(idOf(counter))) kept.set(idOf(counter), counter);
  }
  return { fullest: [...kept.values()], read: read + counters.length, state: cursor === null ? 'whole' : 'reading' };
}

function fullerFirst(a: NamedCounter, b: NamedCounter): number {
  return Number(BigInt(b.maxId ?? -1) - BigInt(a.maxId ?? -1));
}
