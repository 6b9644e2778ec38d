import { MemoryData, MemoryStore } from '../../../src/stores/memory.js';
import { storeSuite } from '../../harness/store-suite.js';

storeSuite('memory', () => {
  const spaces = new Map();
  return (options) => {
    if (!spaces.has(options.scratch)) spaces.set(options.scratch, new MemoryData());
    return new MemoryStore(options, spaces.get(options.scratch));
  };
});
