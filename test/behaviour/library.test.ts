import { mintingSuite } from './minting-suite.js';

mintingSuite((rig, options) => rig.open(options));
