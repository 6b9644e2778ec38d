import type { IncomingMessage } from 'node:http';
import { TLSSocket } from 'node:tls';
import type { FastifyRequest } from 'fastify';
import type { Access, Caller } from '../access.js';
import { isLoopback } from '../settings.js';

declare module 'fastify' {
  interface FastifyContextConfig {
    /** What the caller must be allowed. A route that names none is open, or checks for itself. */
    right?: 'mint' | 'read' | 'admin';
  }
  interface FastifyRequest {
    /** Set on routes that name a right. */
    caller: Caller;
  }
}

const PROXY_HEADER = /^(forwarded|via|x-forwarded-.*|x-real-ip)$/;

/** Checks the right that the route names, before any of the body is read. */
export function guard(access: Access, request: FastifyRequest): void {
  const { right } = request.routeOptions.config;
  if (!right) return;
  const caller = access.identify(bearerToken(request.headers.authorization));
  const { key } = request.params as { key?: string };
  request.caller = caller;
  if (right === 'admin') access.requireAdmin(caller, isDirect(request.raw));
  if (right === 'read') access.requireRead(caller);
  if (right === 'mint') access.requireMint(caller, key);
  else if (key !== undefined) access.requireKey(caller, key);
}

export function bearerToken(authorization: string | undefined): string | undefined {
  return authorization && /^bearer /i.test(authorization) ? authorization.slice(7).trim() : undefined;
}

/** Whether a request came from this machine, through no proxy, and from no web page but our own. */
export function isDirect({ socket, headers }: IncomingMessage): boolean {
  const { host = '', origin, 'sec-fetch-site': site } = headers;
  // A site can point its own name at 127.0.0.1. Its pages then pass the check of the origin, but not that of `Host`.
  const name = /^(?:\[(.+)\]|([^:]+))(?::\d+)?$/.exec(host);
  return (
    isLoopback(socket.remoteAddress ?? '') &&
    isLoopback(name?.[1] ?? name?.[2] ?? '') &&
    !Object.keys(headers).some((header) => PROXY_HEADER.test(header)) &&
    (origin === undefined || origin === `${socket instanceof TLSSocket ? 'https' : 'http'}://${host}`) &&
    (site === undefined || site === 'same-origin' || site === 'none')
  );
}
