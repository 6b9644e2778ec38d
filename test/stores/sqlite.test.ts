import { openStore } from '../../src/stores/open-store.js';
import { tempFolder } from '../harness/folders.js';
import { storeSuite } from './suite.js';

storeSuite('SQLite', () => {
  const url = `sqlite:${tempFolder()}/ids.db`;
  return (options) => openStore(url, options);
});
