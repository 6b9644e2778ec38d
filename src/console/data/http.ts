const TIMEOUT_MS = 20_000;

/** A failed request. Its status is 0 if nothing answered. */
export class Failure extends Error {
  readonly status: number;

  constructor(status: number, message: string) {
    super(message);
    this.status = status;
  }

  get isRefusal(): boolean {
    return this.status >= 400 && this.status < 500;
  }
}

/** Adds `doubt` to the message, unless the request was refused: only that proves that nothing happened. */
export function withDoubt(failure: Failure, doubt: string): Failure {
  if (failure.isRefusal) return failure;
  return new Failure(failure.status, `${failure.message} ${doubt}`);
}

export const pathOf = (key: { name: string }): string => `v1/keys/${encodeURIComponent(key.name)}`;

export const consolePathOf = (key: { name: string }): string => `console/keys/${encodeURIComponent(key.name)}`;

export type Call = <T>(method: string, path: string, body?: object, timeoutMs?: number) => Promise<T>;

/** Calls the service at paths relative to the page, which may lie under a proxy's sub-path. */
export function caller(token: string): Call {
  return async (method, path, body, timeoutMs = TIMEOUT_MS) => {
    const reply = await fetch(path, {
      method,
      headers: {
        ...(token && { authorization: `Bearer ${token}` }),
        ...(body && { 'content-type': 'application/json' }),
      },
      body: body && JSON.stringify(body),
      cache: 'no-store',
      signal: AbortSignal.timeout(timeoutMs),
    }).catch(() => {
      throw new Failure(0, 'The service does not answer.');
    });
    const json = await reply.json().catch(() => undefined);
    if (reply.ok && json) return json;
    throw new Failure(reply.status, json?.detail ?? `The service does not answer: HTTP ${reply.status} came instead.`);
  };
}
