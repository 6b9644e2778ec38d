import { hostname, userInfo } from 'node:os';
import type { Author } from '../../core/types/history.js';

let ofThisProcess: Author | undefined;

/** Whoever runs this process. It is looked up on first use, which a process that changes no key never gets to. */
export function thisUser(): Author {
  ofThisProcess ??= { user: userName(), host: hostname() };
  return ofThisProcess;
}

/** A caller of this server, by the name of its token if it showed one. */
export function requestWith(token: string | undefined): Author {
  return { token, host: hostname() };
}

function userName(): string {
  try {
    return userInfo().username;
  } catch {
    // A container often runs as a number that its passwd file does not list.
    return `uid ${process.getuid?.()}`;
  }
}
