/** Every worker looks at the store more often than this, so those that find one loss all do so within this time. */
const SAME_LOSS_MS = 10_000;

/** The losses of commits that left one database behind the other of its pair. */
export interface Losses {
  store: string;
  count: number;
  /** When any worker found one, by this machine's clock, in rising order. */
  foundAtMs: number[];
}

/** Workers may have found the same loss, or each another. The count never falls as more is found. */
export function addLosses(a: Losses, b: Losses): Losses {
  const foundAtMs = [...a.foundAtMs, ...b.foundAtMs].sort((x, y) => x - y);

  let apart = 0;
  let sameUntilMs = Number.NEGATIVE_INFINITY;
  for (const ms of foundAtMs) {
    if (ms <= sameUntilMs) continue;
    apart++;
    sameUntilMs = ms + SAME_LOSS_MS;
  }
  return { store: a.store, count: Math.max(a.count, b.count, apart), foundAtMs };
}
