import { expect, it } from 'vitest';
import { inFormWords } from '../../../src/console/controls/labels.js';

it.each([
  ['params.tenant: it is missing.', 'tenant: it is missing.'],
  ['params.start: it is missing.', 'start: it is missing.'],
  ['params.date: "x" is not a day.', 'Date: "x" is not a day.'],
  ['layout.unitMs: "maxStep" is not a whole number.', 'Tick in ms: "maxStep" is not a whole number.'],
  ['params: {maxStep} is too long, and maxLength is 9.', 'Parameters: {maxStep} is too long, and “Longest ID” is 9.'],
  ['You may revive it with: idmint keys create a <flags>', 'You may revive it with Revive.'],
  ['postgres://db/ids: it is down.', 'postgres://db/ids: it is down.'],
])("words %s with the forms' labels", (message, worded) => {
  expect(inFormWords(message)).toBe(worded);
});
