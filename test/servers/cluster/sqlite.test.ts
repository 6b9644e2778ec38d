import { clusterSuite } from './suite.js';

clusterSuite('sqlite');
