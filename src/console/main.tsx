import { render } from 'preact';
import { ignoreRepeatedSubmits } from './controls/forms.js';
import { caller } from './data/http.js';
import { Dashboard } from './views/dashboard.js';
import { forgetMinted } from './views/minted.js';

// Services under different sub-paths of one origin must not be sent each other's tokens.
const TOKEN_ITEM = `idmint token ${location.pathname}`;
let starts = 0;

function start(token: string): void {
  render(
    <Dashboard key={starts++} call={caller(token)} hasToken={token !== ''} onToken={changeToken} />,
    document.body,
  );
}

/** Starts afresh. What one token has minted is not for the next to see. */
function changeToken(token: string): void {
  if (token !== sessionStorage.getItem(TOKEN_ITEM)) forgetMinted();
  sessionStorage.setItem(TOKEN_ITEM, token);
  start(token);
}

ignoreRepeatedSubmits();
start(sessionStorage.getItem(TOKEN_ITEM) ?? '');
