import { executionAsyncResource } from 'node:async_hooks';

const kept = new Set<object>();

/**
 * When a process falls idle, V8 collects the shape of the objects that `process.nextTick` makes, as none is alive. From
 * then on it makes each the slow way, which takes a sixth of an HTTP request's time. Keeping one alive prevents that.
 */
export function keepTickShape(): void {
  if (kept.size === 0) process.nextTick(() => kept.add(executionAsyncResource()));
}
