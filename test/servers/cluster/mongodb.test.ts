import { clusterSuite } from './suite.js';

clusterSuite('mongodb');
