// Runs each ORM's recipe as docs/gapless.md prints it.
import { readFileSync } from 'node:fs';
import { expect, it, onTestFinished } from 'vitest';
import { gapless, gaplessTable } from '../../../src/gapless/index.js';
import { OUTSIDE, open } from '../../harness/gapless-suite.js';
import { ORMS } from './orms.js';

const PAGE = readFileSync(new URL('../../../docs/gapless.md', import.meta.url), 'utf8');

export const exampleAfter = (heading) => /```js\n(.*?)```/s.exec(PAGE.split(heading)[1])[1];

/** The recipe as a function of the names that it uses. `save` stands for the comment that follows its call. */
function recipeOf(orm) {
  const code = exampleAfter(`### ${orm}`);
  const body = code.replace(/^import .*$/gm, '').replace(/\/\/ save .*/, 'await save(number);');
  return (names) => new Function(...Object.keys(names), `return (async () => {${body}})()`)(...Object.values(names));
}

export function recipeSuite(dialect, newUrl) {
  it.each(Object.keys(ORMS))('works with %s as the docs say', async (orm) => {
    const url = await newUrl();
    const { rows } = await open(url);
    const { names, withoutTransaction, sync, close } = await ORMS[orm](dialect, url);
    onTestFinished(close);
    const invoices = gapless('invoices', { dialect, pattern: "'$1:a?{seq}" });
    const numbers = [];
    const run = (save, series = invoices) => recipeOf(orm)({ ...names, invoices: series, save });
    const keep = (number) => numbers.push(number);

    await expect(run(keep)).rejects.toMatchObject({ message: expect.stringContaining(gaplessTable(dialect)) });
    await rows(gaplessTable(dialect));
    await run(keep);
    await expect(run(() => Promise.reject(new Error('no stock')))).rejects.toThrow('no stock');
    await expect(invoices.next(withoutTransaction)).rejects.toMatchObject(OUTSIDE);
    await sync?.();
    await run(keep, { next: (tx) => Promise.all([invoices.next(tx), invoices.next(tx)]) });

    expect(numbers.flat().sort()).toEqual(["'$1:a?1", "'$1:a?2", "'$1:a?3"]);
    expect(await invoices.last(withoutTransaction)).toBe('3');
  });
}
