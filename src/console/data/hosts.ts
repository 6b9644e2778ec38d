import { useEffect, useRef, useState } from 'preact/hooks';
import type { Status } from '../../core/types/console-replies.js';
import { addressOf, type Context, type History, type HostHistory, record } from './history.js';
import type { Call, Failure } from './http.js';
import { outcomeOf } from './requests.js';

const EVERY_MS = 1000;
/** A later answer would be old already, and a request that a hung worker has taken holds a connection until it ends. */
const TIMEOUT_MS = 3000;
/** Rounds overlap, so that a hung server holds up no other. A browser has only six connections to give. */
const MAX_ROUNDS = 4;
/** With fewer tries, a busy load balancer would often skip a healthy server for so long that it looks silent. */
const TRIES_PER_HOST = 4;
const MAX_TRIES = 32;
/** With a look each second, figures are marked as old within 5 s. */
const OLD_SECONDS = 3.5;
/** A host that is not shown is heard only when the load balancer happens to pick it. */
export const MISSED_SECONDS = 15;

export interface Hosts {
  history: History;
  /** The host whose figures are on the page. */
  shown: HostHistory | undefined;
  old: boolean;
  /** On the clock of the samples. */
  now: number;
  failure: Failure | undefined;
}

export const clock = (): number => performance.now() / 1000;

/** How often to ask a load balancer for the answer of one among so many servers. */
export const triesFor = (servers: number): number => Math.min(TRIES_PER_HOST * servers || 1, MAX_TRIES);

export function isMissed(host: HostHistory, { shown, old, now }: Hosts): boolean {
  return host === shown ? old : now - host.now.at > MISSED_SECONDS;
}

/** Follows the figures of every server that answers, and shows those of `address`, or else of the first. */
export function useHosts(call: Call, address: string, context: Context): Hosts {
  const [, setRenders] = useState(0);
  const heard = useRef<Pick<Hosts, 'history' | 'failure'>>({ history: new Map(), failure: undefined }).current;
  const latest = useRef({ address, context });
  latest.current = { address, context };
  const shown = (): HostHistory | undefined =>
    heard.history.get(latest.current.address) ?? [...heard.history.values()][0];

  useEffect(() => {
    const render = (): void => setRenders((renders) => renders + 1);
    let rounds = 0;

    /** A load balancer may pick any server, so the page asks until the server that is shown has answered. */
    async function round(): Promise<void> {
      for (let tries = 0; tries < triesFor(heard.history.size); tries++) {
        const askedAt = clock();
        const { value, failure } = await outcomeOf(call<Status>('GET', 'console/status', undefined, TIMEOUT_MS));
        heard.failure = failure;
        if (value) heard.history = record(heard.history, value, askedAt, latest.current.context);
        render();
        if (!value || addressOf(value) === addressOf(shown()?.status ?? value)) return;
      }
    }
    function look(): void {
      if (document.hidden || heard.failure?.status === 401) return;
      render();

      // The last round may be stuck with one hung worker, which several of the browser's connections can lead to.
      const wanted = Math.min(2 * rounds + 1, MAX_ROUNDS);
      for (; rounds < wanted; rounds++) void round().then(() => rounds--);
    }

    const timer = setInterval(look, EVERY_MS);
    document.addEventListener('visibilitychange', look);
    look();
    return () => {
      clearInterval(timer);
      document.removeEventListener('visibilitychange', look);
    };
  }, []);

  const now = clock();
  const host = shown();
  return { ...heard, shown: host, old: host !== undefined && now - host.now.at > OLD_SECONDS, now };
}
