// The text of the docs, so that tests run what a reader sees.
import { readFileSync } from 'node:fs';

/** What follows a heading, up to the next one. */
function sectionOf(page, heading) {
  const text = readFileSync(new URL(`../../docs/${page}`, import.meta.url), 'utf8');
  return text.split(`${heading}\n`)[1].split(/^##+ /m)[0];
}

export function exampleAfter(page, heading) {
  return /```js\n(.*?)```/s.exec(sectionOf(page, heading))[1];
}
