import { createRequire } from 'node:module';

// These paths hold both here and in dist/cli, where this file is bundled.
export const { version } = createRequire(import.meta.url)('../../package.json') as { version: string };
export const BUILT_CONSOLE = new URL('../../dist/console/', import.meta.url);
