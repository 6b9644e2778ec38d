import { render } from 'preact';
import { Dashboard } from './dashboard.js';
import { caller } from './http.js';

// Services under different sub-paths of one origin must not be sent each other's tokens.
const TOKEN_ITEM = `idmint token ${location.pathname}`;
let starts = 0;

/** Starts afresh, so that nothing seen with one token outlasts it. */
function start(token: string): void {
  sessionStorage.setItem(TOKEN_ITEM, token);
  render(<Dashboard key={starts++} call={caller(token)} hasToken={token !== ''} onToken={start} />, document.body);
}

start(sessionStorage.getItem(TOKEN_ITEM) ?? '');
