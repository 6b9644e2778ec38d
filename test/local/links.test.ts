// A reader in node_modules has only what was packed, so the links are followed there.
import { existsSync, readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { expect, it } from 'vitest';
import { tempFolder } from '../harness/folders.js';
import { sh } from '../harness/shell.js';

const ROOT = fileURLToPath(new URL('../..', import.meta.url));

const proseOf = (file) => readFileSync(file, 'utf8').replace(/^ *```.*?^ *```/gms, '');

/** The anchors that GitHub gives a page's headings. */
function anchorsOf(file) {
  const headings = proseOf(file).match(/(?<=^#+ ).*/gm) ?? [];
  return headings.map((heading) =>
    heading
      .toLowerCase()
      .replace(/[^\p{L}\p{N}_ -]/gu, '')
      .replaceAll(' ', '-'),
  );
}

function linksOf(file) {
  const targets = proseOf(file).match(/(?<=\]\()[^)]+/g) ?? [];
  return targets.filter((target) => !/^(https?|mailto):/.test(target));
}

function isAlive(page, link) {
  const [path, anchor] = link.split('#');
  const file = path ? join(dirname(page), path) : page;
  return existsSync(file) && (!anchor || anchorsOf(file).includes(anchor));
}

function deadLinksIn(folder) {
  const pages = readdirSync(folder, { recursive: true }).filter((name) => name.endsWith('.md'));
  return pages.flatMap((name) => {
    const page = join(folder, name);
    const dead = linksOf(page).filter((link) => !isAlive(page, link));
    return dead.map((link) => `${name}: ${link}`);
  });
}

it('finds a link to a missing file or heading', () => {
  const folder = tempFolder();
  writeFileSync(join(folder, 'a.md'), '# A\n[1](#a) [2](b.md#the-mintkeys) [3](c.md) [4](b.md#comment) [5](#b)');
  writeFileSync(join(folder, 'b.md'), '## The `mint.keys`\n```sh\n# comment\n```\n');
  expect(deadLinksIn(folder)).toEqual(['a.md: c.md', 'a.md: b.md#comment', 'a.md: #b']);
});

it('packs no page with a dead link, in any of the packages', async () => {
  const folder = tempFolder();
  await sh(ROOT, `node scripts/pack.mjs "${folder}"`);
  await sh(folder, 'for tarball in *.tgz; do mkdir "$tarball.d"; tar -xzf "$tarball" -C "$tarball.d"; done');

  const { version } = JSON.parse(readFileSync(join(ROOT, 'package.json'), 'utf8'));
  expect(linksOf(join(folder, `idmint-${version}.tgz.d/package/README.md`))).toContain('docs/keys.md');
  expect(deadLinksIn(folder)).toEqual([]);
});
