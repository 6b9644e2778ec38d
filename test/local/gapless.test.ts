import { describe } from 'vitest';
import { tempFolder } from '../harness/folders.js';
import { gaplessSuite } from '../harness/gapless-suite.js';

describe('a gapless series on SQLite', () => gaplessSuite('sqlite', () => `${tempFolder()}/shop.db`));
