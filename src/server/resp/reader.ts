export interface Limits {
  /** Of one command, with its framing. */
  bytes: number;
  words: number;
}

/** Input after which the rest of the stream means nothing. Its message quotes none of it. */
export class ProtocolError extends Error {}

const [LF, CR, DOLLAR, STAR, ZERO] = [10, 13, 36, 42, 48];
const LONGEST_NUMBER = 10;
const INLINE_WORD = /"([^"]*)"|'([^']*)'|([^ \t\r]+)/g;

/**
 * Splits a client's bytes into commands, as arrays of bulk strings or as inline lines.
 * All text is Latin-1, one character a byte, so that a chunk is decoded once and any bytes survive.
 */
export class CommandReader {
  #text = '';
  #at = 0;
  /** The value of the header that was read last. */
  #number = 0;

  /** The memory that it holds. Any unread input keeps its whole chunk. */
  get bytes(): number {
    return this.#text.length;
  }

  clear(): void {
    this.#text = '';
    this.#at = 0;
  }

  push(chunk: Buffer): void {
    this.#text = this.#text.slice(this.#at) + chunk.toString('latin1');
    this.#at = 0;
  }

  /** The next whole command, or undefined until more comes. A fault is thrown as soon as its bytes are here. */
  next(limits: Limits): readonly string[] | undefined {
    while (this.#at < this.#text.length) {
      const words = this.#text.charCodeAt(this.#at) === STAR ? this.#array(limits) : this.#inline(limits);
      if (words === undefined) return undefined;
      if (words.length > 0) return words;
    }

    this.clear();
    return undefined;
  }

  #array(limits: Limits): string[] | undefined {
    const text = this.#text;
    let at = this.#header(this.#at);
    if (at < 0) return undefined;
    const count = this.#number;
    if (count > limits.words) throw tooManyWords(limits);
    const words: string[] = [];
    while (words.length < count) {
      if (at === text.length) return undefined;
      if (text.charCodeAt(at) !== DOLLAR) throw new ProtocolError('a command must be an array of bulk strings');
      at = this.#header(at);
      if (at < 0) return undefined;
      const end = at + this.#number;
      if (end + 2 - this.#at > limits.bytes) throw tooLong(limits);
      if (!this.#endsLine(end)) return undefined;
      words.push(text.slice(at, end));
      at = end + 2;
    }
    this.#at = at;
    return words;
  }

  /** Reads a line such as `$12`. Returns where the next starts, or -1 if this one is not whole. */
  #header(start: number): number {
    const text = this.#text;
    let number = 0;
    for (let at = start + 1; at < text.length; at++) {
      const code = text.charCodeAt(at);
      if (code === CR && at > start + 1) {
        this.#number = number;
        return this.#endsLine(at) ? at + 2 : -1;
      }
      if (code < ZERO || code > ZERO + 9 || at - start > LONGEST_NUMBER) throw new ProtocolError('invalid length');
      number = number * 10 + (code - ZERO);
    }
    return -1;
  }

  #endsLine(at: number): boolean {
    const text = this.#text;
    if ((at < text.length && text.charCodeAt(at) !== CR) || (at + 1 < text.length && text.charCodeAt(at + 1) !== LF)) {
      throw new ProtocolError('expected CRLF');
    }
    return at + 1 < text.length;
  }

  #inline(limits: Limits): string[] | undefined {
    const end = this.#text.indexOf('\n', this.#at);
    if ((end < 0 ? this.#text.length : end) + 1 - this.#at > limits.bytes) throw tooLong(limits);
    if (end < 0) return undefined;
    const found = this.#text.slice(this.#at, end).matchAll(INLINE_WORD);
    const words = Array.from(found, ([, double, single, bare]) => double ?? single ?? bare ?? '');
    if (words.length > limits.words) throw tooManyWords(limits);
    this.#at = end + 1;
    return words;
  }
}

const tooLong = ({ bytes }: Limits): Error => new ProtocolError(`a command may have at most ${bytes} bytes`);
const tooManyWords = ({ words }: Limits): Error => new ProtocolError(`a command may have at most ${words} words`);
