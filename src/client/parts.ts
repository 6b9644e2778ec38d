import type { Context } from '../minting/context.js';
import { Leases } from './leases.js';
import { Requests } from './requests.js';
import type { Servers } from './servers.js';
import { StoreClock } from './store-clock.js';

/** What all the keys of one client share. */
export interface ClientParts {
  servers: Servers;
  context: Context;
  requests: Requests;
  leases: Leases;
  clock: StoreClock;
}

export function newParts(servers: Servers, context: Context): ClientParts {
  const requests = new Requests(servers, context);
  return { servers, context, requests, leases: new Leases(servers, context), clock: new StoreClock(context.host) };
}
