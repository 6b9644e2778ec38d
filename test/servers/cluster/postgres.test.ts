import { clusterSuite } from './suite.js';

clusterSuite('postgres');
