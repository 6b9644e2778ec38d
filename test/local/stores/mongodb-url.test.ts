import { inspect } from 'node:util';
import { expect, it } from 'vitest';
import { parseMongoUrl } from '../../../src/stores/mongodb/url.js';

it("reads Atlas's URL, which names no database", () => {
  expect(parseMongoUrl('mongodb+srv://ann:p%40ss@c0.ids.test/?retryWrites=true&w=majority&appName=Cluster0')).toEqual({
    label: 'mongodb+srv://c0.ids.test/idmint',
    forDriver: 'mongodb+srv://c0.ids.test/?',
    user: 'ann',
    password: 'p@ss',
    database: 'idmint',
  });
});

it('passes on only where the servers are and how to log in', () => {
  const url = parseMongoUrl('MongoDB://ann:p@ss:@a:1,[::1]:2/shop?W=0&ssl=true&replicaset=rs&timeoutMS=1&');
  expect(url).toMatchObject({ forDriver: 'mongodb://a:1,[::1]:2/shop?ssl=true&replicaset=rs', password: 'p@ss:' });
});

it.each([
  ['mongodb:', /not of the form/],
  ['mongodb://ann:hunter/2@a/ids', /Percent-encode/],
  ['mongodb://ann:12?hunter2@a/ids', /Percent-encode/],
  ['mongodb://ann:hunter#2@a/ids', /Percent-encode/],
  ['mongodb://ann:hunter%2@a/ids', /Percent-encode/],
  ['mongodb://ann:hunter2/ids', /not of the form/],
  ['mongodb://a:99999/ids', /not of the form/],
  ['mongodb://a,/ids', /not of the form/],
  ['mongodb+srv://ann:<db_password>@c0.ids.test/', /placeholder/],
  ['mongodb://ann:hunter2@a/ids?tsl=true', /"tsl" is not a URL option/],
  ['mongodb://a/ids?tlsCertificateKeyFilePassword=a&hunter2', /option 2 .* %26/],
  ['mongodb://a/ids?proxyPassword=a&&hunter=2', /option 3 .* %26/],
  ['mongodb://ann:hunter2@a/my.ids', /named "my.ids"/],
  // What is written there is not replicated.
  ['mongodb://ann:hunter2@a/local', /named "local"/],
])('refuses %s', (url, message) => {
  expect(() => parseMongoUrl(url)).toThrow(
    expect.toSatisfy(
      (error) => error.code === 'INVALID_CONFIG' && message.test(error.message) && !inspect(error).includes('hunter'),
    ),
  );
});
