// Runs each ORM's recipe for a gapless number as docs/recipes.md prints it.
import pg from 'pg';
import { afterAll, beforeAll, expect, it, onTestFinished } from 'vitest';
import { gapless, gaplessTable } from '../../src/gapless/index.js';
import { OUTSIDE, oneTo, open, watchStatements } from '../harness/gapless-suite.js';
import { mariaDbPrograms, mySqlPrograms, startMariaDb, startMySql } from '../harness/mysql.js';
import { describeWith } from '../harness/needs.js';
import { blocksAfter } from '../harness/pages.js';
import { postgresPrograms, startPostgres } from '../harness/postgres.js';
import { ORMS } from './gapless-orms.js';

/** The recipe as a function of the names that it uses. `save` stands for the comment that follows its call. */
function recipeOf(orm) {
  const { code } = blocksAfter('recipes.md', `## ${orm}`).find((block) => block.code.includes('invoices.next'));
  const body = code.replace(/^import .*$/gm, '').replace(/\/\/ save .*/, 'await save(number);');
  return (names) => new Function(...Object.keys(names), `return (async () => {${body}})()`)(...Object.values(names));
}

function recipeSuite(dialect, start) {
  let server;
  beforeAll(async () => {
    server = await start();
  });
  afterAll(() => server?.stop());

  it.each(Object.keys(ORMS))('works with %s as the docs say', async (orm) => {
    const url = await server.newDatabase();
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
    const mostAtOnce = watchStatements(pg.Client.prototype);
    await run(keep, { next: (tx) => Promise.all(oneTo(8).map(() => invoices.next(tx))) });
    if (dialect === 'postgres') expect(mostAtOnce()).toBe(1);

    expect(numbers.flat().sort()).toEqual(oneTo(9).map((n) => `'$1:a?${n}`));
    expect(await invoices.last(withoutTransaction)).toBe('9');

    const tenants = gapless('tenants', { dialect, pattern: '{shop}-{seq}', scoped: true });
    const take = (tx, scope, shop) => tenants.next(tx, { scope, params: { shop } });
    await run(keep, { next: (tx) => Promise.all([take(tx, 'a', 1), take(tx, 'a', 2), take(tx, 'b', 1)]) });
    await run(keep, { next: (tx) => tenants.forget(tx, { scope: 'a' }) });
    expect(numbers.at(-1)).toEqual({ removedRows: 2 });
    await expect(run(keep, { next: (tx) => take(tx, 'a', 1) })).rejects.toMatchObject({ code: 'KEY_RETIRED' });
  });
}

describeWith(postgresPrograms, 'a gapless series on PostgreSQL', () => recipeSuite('postgres', startPostgres));
describeWith(mySqlPrograms, 'a gapless series on MySQL', () => recipeSuite('mysql', startMySql));
describeWith(mariaDbPrograms, 'a gapless series on MariaDB', () => recipeSuite('mysql', startMariaDb));
