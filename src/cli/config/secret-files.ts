// The options under `server` that name files. No message shows such a name, as a secret may have been put in its place.
import { randomUUID } from 'node:crypto';
import { resolve } from 'node:path';
import { messageOf } from '../../core/errors.js';
import { FieldError, under } from '../../core/fields.js';
import { readSecretMap } from '../../server/secret-map.js';
import { readServerSettings, type ServerSettings } from '../../server/settings.js';
import { type InputFiles, isStream } from './input-files.js';

type ReadFile = (name: string) => string;

/** The `server` map, with the tokens and the certificate that its files hold. Their paths start at `folder`. */
export function readServer(server: Map<string, unknown>, folder: string, files: InputFiles): ServerSettings {
  return readServerSettings(withTexts(server, (name) => readSecret(resolve(folder, name), files)));
}

/** Checks all else in the map. The files need not exist, as they do not where `keys plan` runs in CI. */
export function checkServer(server: Map<string, unknown>): void {
  const { tls: _, ...rest } = withTexts(server, () => randomUUID());
  readServerSettings(rest);
}

function withTexts(server: Map<string, unknown>, read: ReadFile): Record<string, unknown> {
  const given = Object.fromEntries(server);
  if (Array.isArray(given.tokens)) {
    given.tokens = given.tokens.map((entry, i) => under(['server', 'tokens', `${i}`], () => withToken(entry, read)));
  }
  if (server.has('tls')) given.tls = under(['server', 'tls'], () => withPem(given.tls, read));
  return given;
}

/** Any other fault of the entry is left to the server's reader. */
function withToken(entry: unknown, read: ReadFile): unknown {
  if (typeof entry !== 'object' || entry === null || !('tokenFile' in entry)) return entry;
  if ('token' in entry) throw new FieldError(['tokenFile'], 'give token or tokenFile, and not both.');

  const { tokenFile, ...rest } = entry;
  const token = textOf('tokenFile', tokenFile, read).trim();
  if (/\s/.test(token)) throw new FieldError(['tokenFile'], 'the file must hold the token alone, on one line.');
  return { ...rest, token };
}

function withPem(tls: unknown, read: ReadFile): unknown {
  const given = readSecretMap(tls, ['cert', 'key']);
  return { cert: textOf('cert', given.get('cert'), read), key: textOf('key', given.get('key'), read) };
}

function textOf(option: string, name: unknown, read: ReadFile): string {
  const path = typeof name === 'string' ? name.trim() : '';
  if (!path || path.includes('\n')) throw new FieldError([option], 'give the path of a file.');
  return under([option], () => read(path));
}

function readSecret(path: string, files: InputFiles): string {
  try {
    if (isStream(path)) throw new Error('it is a pipe or a device');
    const text = files.read(path);
    if (text.trim() === '') throw new Error('it is empty');
    return text;
  } catch (error) {
    // A system error's message quotes the path after its first comma.
    const [cause] = messageOf(error).split(', ');
    const hint = cause?.startsWith('ENOENT') ? " A relative path starts at the config file's folder." : '';
    throw new FieldError([], `the file cannot be used (${cause}).${hint}`);
  }
}
