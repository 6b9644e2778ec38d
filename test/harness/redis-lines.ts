import { open } from './raw.js';

/** A connection to the Redis port. `say` sends inline commands together, and gives the lines of their replies. */
export async function redisLines(port) {
  const connection = await open(port);
  const read = (lines) =>
    new Promise((resolve) => {
      const check = () => {
        const replies = connection.text.split('\r\n').slice(0, -1);
        if (replies.length < lines) return void connection.socket.once('data', check);
        connection.text = '';
        resolve(replies);
      };
      check();
    });

  return {
    say(...commands) {
      connection.socket.write(commands.map((command) => `${command}\r\n`).join(''));
      return read(commands.length);
    },
    close: () => void connection.socket.destroy(),
  };
}

/** Each reply's first word, which is an ID or the kind of an error. */
export const firstWords = (replies) => replies.map((reply) => reply.split(' ')[0]);
