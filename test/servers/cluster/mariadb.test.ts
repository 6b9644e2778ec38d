import { clusterSuite } from './suite.js';

clusterSuite('mariadb');
