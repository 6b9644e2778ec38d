import { defineConfig } from 'vite';

// Opening over a hundred small modules would be much of the time of `idmint next`, so the command line is bundled, with
// the libraries that every run loads.
export default defineConfig({
  logLevel: 'warn',
  ssr: { noExternal: ['commander', 'yaml', 'fastest-levenshtein'] },
  build: {
    ssr: true,
    outDir: '../../dist/cli',
    emptyOutDir: true,
    // Node reads them only under --enable-source-maps, so they cost other runs nothing.
    sourcemap: true,
    license: { fileName: 'licenses.md' },
    rolldownOptions: {
      // The last two are forked by these names.
      input: { main: 'main.ts', 'serving-worker': 'serving/worker.ts', 'bench-worker': 'bench/worker.ts' },
      output: { chunkFileNames: '[name]-[hash].js' },
    },
  },
});
