/** A `fetch` that notes each request, and lets a test stand between a client and its servers as a proxy would. */
export class Traffic {
  /** Each as `{ origin, route, key, query, body, headers }`, where `route` is 'watch', 'ranges', 'ids', 'batch' or 'leases'. */
  requests = [];
  /** Gets a request and a function that sends it on, perhaps to another origin, and one that sends another body. */
  between = (_request, send) => send();

  fetch = async (href, init) => {
    const url = new URL(href);
    const [, route, key] = /\/v1\/(\w+)\/?(.*)/.exec(url.pathname);
    const query = Object.fromEntries(url.searchParams);
    const request = {
      origin: url.origin,
      route,
      key,
      query,
      body: init.body && JSON.parse(init.body),
      headers: init.headers,
    };
    this.requests.push(request);
    const send = (origin = url.origin) => fetch(origin + url.pathname + url.search, init);
    return this.between(request, send, (body) => fetch(href, { ...init, body: JSON.stringify(body) }));
  };

  of(route) {
    return this.requests.filter((request) => request.route === route);
  }

  counts(route) {
    return this.of(route).map(({ query }) => Number(query.count));
  }
}

export const problem = (status, code, detail = 'Something failed.') => Response.json({ code, detail }, { status });
