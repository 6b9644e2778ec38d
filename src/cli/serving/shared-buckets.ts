// A token's limits hold for a whole server, so the primary keeps the buckets and the workers draw on them.
import cluster from 'node:cluster';
import { deadline } from '../../runtime/async.js';
import { systemHost } from '../../runtime/host.js';
import { type BucketSource, Buckets, type Draw, type Drawn } from '../../server/limits/buckets.js';

const ANSWER_MS = 5000;

type Message = { type: 'draw'; id: number; draw: Draw } | { type: 'drawn'; id: number; drawn: Drawn };

/** For the primary. */
export function shareBuckets(): void {
  const buckets = new Buckets();
  cluster.on('message', async (worker, message: Message) => {
    if (message.type !== 'draw') return;
    const answer: Message = { type: 'drawn', id: message.id, drawn: await buckets.draw(message.draw) };
    // The worker may have died just now.
    worker.send(answer, () => undefined);
  });
}

/** For a worker. If the primary is gone, a draw fails with STORE_UNAVAILABLE, and callers go to another server. */
export function bucketsOfPrimary(): BucketSource {
  const waiting = new Map<number, (drawn: Drawn) => void>();
  let lastId = 0;
  process.on('message', (message: Message) => {
    if (message.type === 'drawn') waiting.get(message.id)?.(message.drawn);
  });

  function draw(draw: Draw): Promise<Drawn> {
    const question: Message = { type: 'draw', id: ++lastId, draw };
    const answer = new Promise<Drawn>((resolve) => waiting.set(question.id, resolve));
    process.send?.(question, () => undefined);
    return deadline(systemHost, ANSWER_MS, answer, 'The primary process').finally(() => waiting.delete(question.id));
  }
  return { draw };
}
