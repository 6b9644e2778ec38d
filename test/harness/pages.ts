// The text of the docs, so that tests run what a reader sees.
import { readFileSync } from 'node:fs';

/** The blocks of code between a heading and the next one. */
export function blocksAfter(page, heading) {
  const text = readFileSync(new URL(`../../docs/${page}`, import.meta.url), 'utf8');
  const [section] = text.split(`${heading}\n`)[1].split(/^##+ /m);
  return Array.from(section.matchAll(/```(\w+)\n(.*?)```/gs), ([, language, code]) => ({ language, code }));
}

export function exampleAfter(page, heading, language = 'js') {
  return blocksAfter(page, heading).find((block) => block.language === language).code;
}

/** The line with which a reader of the recipes sets up the store in DATABASE_URL. */
export const RECIPES_INIT = exampleAfter('recipes.md', '# Recipes', 'sh');

/** The blocks whose first line is a comment with a file's name, by that name. */
export function filesAfter(page, heading) {
  const files = {};
  for (const { code } of blocksAfter(page, heading)) {
    const name = /^\/\/ (\S+)\n/.exec(code)?.[1];
    if (name) files[name] = code;
  }
  return files;
}

/** A `console` block, as its commands and what they print. */
export function transcriptAfter(page, heading) {
  const text = exampleAfter(page, heading, 'console');
  return { commands: text.match(/(?<=^\$ ).*/gm).join('\n'), printed: text.replace(/^\$ .*\n/gm, '') };
}

/**
 * A page's JavaScript examples as one module, which fails unless each `CODE; // RESULT` gives that result.
 * An import that is repeated is dropped. `node:sqlite`, which Node 20 lacks, gives way to a package with its class.
 */
export function programOf(text) {
  const joined = Array.from(text.matchAll(/```js\n(.*?)```/gs), ([, block]) => block).join('');
  const code = joined
    .replace(/^import .*\n/gm, (line, place) => (joined.indexOf(line) === place ? line : ''))
    .replace('node:sqlite', import.meta.resolve('@photostructure/sqlite'))
    .replace(/^(.*); \/\/ (.*)$/gm, 'same($1, $2);');
  if (!code.includes('same(')) throw new Error('No example of this page states its result.');
  return `import { deepStrictEqual as same } from 'node:assert';\n${code}`;
}
