import { defineConfig } from 'vite';

export default defineConfig({
  base: './',
  logLevel: 'warn',
  build: {
    outDir: '../../dist/console',
    emptyOutDir: true,
    modulePreload: false,
    license: { fileName: 'licenses.md' },
    // Names without a hash: in a rolling upgrade, one node may be asked for the files of another's page.
    rolldownOptions: { output: { entryFileNames: 'console.js', assetFileNames: 'console[extname]' } },
  },
});
