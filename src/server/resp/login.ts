import type { Service } from '../service.js';
import { Increments } from './increments.js';
import { copyOf } from './replies.js';

/** Who is on one connection. It keeps the token, since a reload may remove that or change its rights. */
export class Login {
  readonly #service: Service;
  #token: string | undefined;
  #increments: Increments | undefined;
  /** The revision of the access rules by which `increments` was made. */
  #revision = 0;

  constructor(service: Service) {
    this.#service = service;
  }

  /** Undefined while the caller is not known. */
  get increments(): Increments | undefined {
    const { access } = this.#service;
    if (this.#revision === access.revision) return this.#increments;

    const caller = access.find(this.#token);
    this.#revision = access.revision;
    this.#increments = caller && new Increments(this.#service, caller);
    return this.#increments;
  }

  /** False for a wrong token, which leaves the login as it was. */
  tryToken(token: string): boolean {
    if (!this.#service.access.find(token)) return false;
    this.#token = copyOf(token);
    this.#revision = 0;
    return true;
  }
}
