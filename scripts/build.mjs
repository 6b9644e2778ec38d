import { execSync } from 'node:child_process';
import { chmodSync, rmSync, writeFileSync } from 'node:fs';

const run = (command) => execSync(command, { stdio: 'inherit' });

// The output of a source file that is gone must not be packed.
rmSync('dist', { recursive: true, force: true });

run('vite build src/console');
run('vite build src/cli');
chmodSync('dist/cli/main.js', 0o755);

run('tsc -p tsconfig.build.json');
run('tsc -p tsconfig.cjs.json');
writeFileSync('dist/cjs/package.json', '{ "type": "commonjs" }\n');
