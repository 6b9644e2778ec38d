import { execSync } from 'node:child_process';
import { chmodSync, rmSync } from 'node:fs';

// The output of a source file that is gone must not be packed.
rmSync('dist', { recursive: true, force: true });
execSync('vite build src/console && vite build src/cli && tsc -p tsconfig.build.json', { stdio: 'inherit' });
chmodSync('dist/cli/main.js', 0o755);
