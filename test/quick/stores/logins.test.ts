import { expect, it, vi } from 'vitest';
import { Logins } from '../../../src/stores/sql/logins.js';

/** Starts each login as soon as it is allowed, to a server that never answers. Gives all that were started. */
function frozenFor(ms, { timeoutMs, accepted }) {
  const logins = new Logins({}, timeoutMs, {});
  const started = [];
  while (logins.nextAt <= ms) {
    const connection = { begunAt: logins.nextAt, accepted, open: () => new Promise(() => {}), destroy: vi.fn() };
    started.push(connection);
    logins.start(connection);
  }
  return started;
}
const abandoned = (started) => started.filter(({ destroy }) => destroy.mock.calls.length > 0).length;

it.each([100, 5000])('abandons no login for minutes, and then one a minute (timeoutMs: %i)', (timeoutMs) => {
  expect(frozenFor(75_000, { timeoutMs, accepted: true }).length).toBeLessThan(20);
  expect(abandoned(frozenFor(300_000, { timeoutMs, accepted: true }))).toBe(0);

  const hour = frozenFor(3_600_000, { timeoutMs, accepted: true });
  expect(abandoned(hour)).toBeLessThan(60);
  expect(hour.length - abandoned(hour)).toBe(32);
});

it('does not slow down while no machine accepts the sockets', () => {
  const started = frozenFor(600_000, { timeoutMs: 5000, accepted: false });
  expect(started).toHaveLength(121);
  expect(abandoned(started)).toBe(120);
});
