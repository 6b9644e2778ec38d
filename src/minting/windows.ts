// The times by which a node number is held, on the store or through a server.

/** How far ahead of the clock a tick may start. */
export const BORROW_MS = 1000;
export const RENEWAL_MS = 2000;
/** A window then grows with uptime, so that a crash loop parks each number only briefly. */
export const FIRST_WINDOW_MS = 5000;
/** Room for a borrowed tick of the longest unit. */
export const LEAST_LEFT_MS = 2 * BORROW_MS + 100;
