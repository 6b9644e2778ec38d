import { type StoreStates, storeTermOf } from '../core/protocol.js';
import type { Context } from '../minting/context.js';
import { RemoteLease } from './lease.js';
import type { Servers } from './servers.js';
import { Terms } from './terms.js';

/** A client's leases. Each is in the upper half of its layout's numbers, so layouts of different sizes cannot share one. */
export class Leases {
  readonly #servers: Servers;
  readonly #context: Context;
  readonly #terms: Terms;
  readonly #byNodes = new Map<number, RemoteLease>();

  constructor(servers: Servers, context: Context) {
    this.#servers = servers;
    this.#context = context;
    this.#terms = new Terms(context.host, () => {
      for (const lease of this.#byNodes.values()) lease.dropIfEnded();
    });
  }

  /** It sends nothing until a key needs a number. */
  of(nodes: number): RemoteLease {
    const lease = this.#byNodes.get(nodes) ?? new RemoteLease(this.#servers, this.#context, this.#terms);
    this.#byNodes.set(nodes, lease);
    return lease;
  }

  /** True if there has been a fence or a repair. */
  hear(stores: StoreStates): boolean {
    const before = this.#terms.current;
    this.#terms.hear(storeTermOf(stores));
    return before !== this.#terms.current;
  }

  afterSnapshot(): void {
    for (const lease of this.#byNodes.values()) lease.afterSnapshot();
  }

  close(): void {
    for (const lease of this.#byNodes.values()) lease.close();
  }
}
