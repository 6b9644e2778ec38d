import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { onTestFinished } from 'vitest';

/** A new folder that is removed when the running test ends. */
export function tempFolder() {
  const folder = mkdtempSync(join(tmpdir(), 'idmint-'));
  onTestFinished(() => rmSync(folder, { recursive: true, force: true }));
  return folder;
}
