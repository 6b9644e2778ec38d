import { clusterSuite } from './suite.js';

clusterSuite('zookeeper');
