import { createSocket } from 'node:dgram';
import { once } from 'node:events';

const TYPES = { 16: 'TXT', 33: 'SRV' };
const counted = (text) => Buffer.concat([Buffer.of(text.length), Buffer.from(text)]);
const shorts = (...values) => Buffer.from(values.flatMap((value) => [value >> 8, value & 255]));

/** A DNS server on loopback that has one SRV record, of `host` and `port`, and one TXT record, under every name. */
export async function startDns({ host, port, text }) {
  const data = {
    SRV: Buffer.concat([shorts(0, 0, port), ...[...host.split('.'), ''].map(counted)]),
    TXT: counted(text),
  };
  const socket = createSocket('udp4').on('message', (query, from) => {
    const nameEnd = query.indexOf(0, 12) + 1;
    const type = query.readUInt16BE(nameEnd);
    const record = data[TYPES[type]];
    const header = shorts(query.readUInt16BE(0), 0x8180, 1, record ? 1 : 0, 0, 0);
    const answer = record ? [shorts(0xc00c, type, 1, 0, 60, record.length), record] : [];
    socket.send(Buffer.concat([header, query.subarray(12, nameEnd + 4), ...answer]), from.port, from.address);
  });
  await once(socket.bind(0, '127.0.0.1'), 'listening');
  return { address: `127.0.0.1:${socket.address().port}`, stop: () => socket.close() };
}
