import { describe } from 'vitest';
import { mintingSuite } from '../../harness/minting-suite.js';

describe.each([true, false])('with background: %s', (background) => {
  mintingSuite((rig, options) => rig.open({ ...options, background }));
});
