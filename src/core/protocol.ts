/** The header in which a server names its cluster, so that a client can refuse the IDs of a second one. */
export const CLUSTER_HEADER = 'idmint-cluster';

/** Marks a request for ranges that no caller is waiting for. A token's limit gives it only what it can spare. */
export const AHEAD_HEADER = 'idmint-ahead';
