import { join } from 'node:path';
import { onTestFinished } from 'vitest';
import { tempFolder } from '../../harness/folders.js';
import { startService } from '../../harness/service.js';

export const tokens = [
  { name: 'ops', token: 'admin-secret', role: 'admin' },
  { name: 'shop', token: 'shop-secret', role: 'mint', keys: ['orders'] },
];
export const invoices = { kind: 'template', pattern: 'INV/{tenant}/{date:yyyy}/{seq:4}' };

export const sqliteFile = () => join(tempFolder(), 'ids.db');

/** A server in this process, until the test ends. */
export async function serve(options) {
  const service = await startService(options);
  onTestFinished(service.stop);
  return service;
}

export function repeat(work, everyMs) {
  const timer = setInterval(() => work().catch(() => {}), everyMs);
  const stop = () => clearInterval(timer);
  onTestFinished(stop);
  return stop;
}

/** Mints from a key until the test ends. */
export const load = ({ engine }, key) => repeat(() => engine.take(key, 50), 20);

export const manyKeys = (count, prefix = 'key') =>
  Object.fromEntries(Array.from({ length: count }, (_, i) => [`${prefix}${i}`, {}]));
