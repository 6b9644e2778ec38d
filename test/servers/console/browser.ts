import { chromium } from 'playwright-core';
import { afterAll, beforeAll, expect, onTestFinished } from 'vitest';
import { describeWith } from '../../harness/needs.js';
import { findProgram } from '../../harness/servers.js';

const executablePath = ['chromium', 'chromium-browser', 'google-chrome'].map((name) => findProgram(name)).find(Boolean);
const args = [
  '--disable-gpu',
  '--disable-quic',
  '--disable-background-networking',
  '--disable-component-update',
  '--disable-sync',
];
let browser;

export function describeInChromium(title, body) {
  describeWith({ chromium: executablePath }, title, () => {
    beforeAll(async () => {
      browser = await chromium.launch({ executablePath, args });
    });
    afterAll(() => browser?.close());
    body();
  });
}

/**
 * The console in a new profile. The test fails if the page asks for anything outside `url`, throws or logs an error.
 * Chromium itself logs each failed request, so a test names those that it `expects`, by status or network error.
 * `before` is given the page before it loads.
 */
export async function openConsole(url, { expects = [], before, ...options } = {}) {
  const context = await browser.newContext(options);
  const page = await context.newPage();
  const requests = [];
  const errors = [];
  const isExpected = (text) =>
    text.startsWith('Failed to load resource') && expects.some((what) => text.includes(what));
  page.on('request', (request) => requests.push(request.url()));
  page.on('pageerror', (error) => errors.push(error.message));
  page.on('console', (line) => line.type() === 'error' && !isExpected(line.text()) && errors.push(line.text()));
  onTestFinished(async () => {
    await context.close();
    expect(requests.filter((asked) => !asked.startsWith(`${url}/`))).toEqual([]);
    expect(errors).toEqual([]);
  });
  await before?.(page);
  await page.goto(`${url}/`);
  const button = (name) => page.getByRole('button', { name, exact: true });
  const field = (name) => page.getByLabel(name, { exact: true });
  return {
    page,
    requests,
    button,
    field,
    state: page.getByRole('status', { name: 'State' }),
    dialog: page.getByRole('dialog'),
    card: (name) => page.getByRole('region', { name, exact: true }),
    async fill(values) {
      for (const [name, value] of Object.entries(values)) await field(name).fill(value);
    },
  };
}

/** Waits on an element's text, with each run of white space as one space. */
export const textOf = (locator) => expect.poll(async () => (await locator.innerText()).replace(/\s+/g, ' ').trim());

/** Holds back the page's requests that match, until the function that it resolves with is called. */
export async function holdBack(page, pattern, method) {
  let release;
  const released = new Promise((resolve) => {
    release = resolve;
  });
  await page.route(pattern, async (route) => {
    if (!method || route.request().method() === method) await released;
    await route.continue();
  });
  return release;
}

export const PHONE = { viewport: { width: 375, height: 600 } };
