import { mintingSuite } from '../../harness/minting-suite.js';

mintingSuite((rig, options) => rig.open(options));
