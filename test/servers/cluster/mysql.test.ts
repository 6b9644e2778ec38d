import { clusterSuite } from './suite.js';

clusterSuite('mysql');
