// Runs the JavaScript client for the suite. drivers.ts describes the commands.
import { createInterface } from 'node:readline';
import { connect } from '../../../dist/client/index.js';

const [urls, token, timeoutMs] = process.argv.slice(2);
const client = connect({ urls: urls.split(','), token, timeoutMs: Number(timeoutMs) });

function optionsOf(words) {
  const { scope, ...params } = Object.fromEntries(words.map((word) => word.split(/=(.*)/, 2)));
  return { scope, params: Object.keys(params).length > 0 ? params : undefined };
}

async function mix(key, rounds) {
  const ids = [];
  for (let round = 1; round <= rounds; round++) {
    if (round % 50 === 0) ids.push(...(await client.take(key, 20)));
    else ids.push(await client.next(key));
  }
  return ids.join(' ');
}

const commands = {
  next: async (key, ...options) => [await client.next(key, optionsOf(options))],
  take: (key, count, ...options) => client.take(key, Number(count), optionsOf(options)),
  threads: (key, count, rounds) => Promise.all(Array.from({ length: count }, () => mix(key, Number(rounds)))),
  close: () => client.close().then(() => []),
};

for await (const line of createInterface({ input: process.stdin })) {
  const [name, ...args] = line.split('\t');
  const reply = await commands[name](...args).then(
    (ids) => ['ok', ...ids],
    (error) => ['error', error.code, error.message],
  );
  console.log(reply.join('\t'));
}
