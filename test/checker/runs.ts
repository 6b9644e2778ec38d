/** Consecutive numeric IDs, both ends included. */
export type Run = readonly [first: bigint, last: bigint];

export interface Entry {
  first: bigint;
  last: bigint;
  process: number;
  calledAtMs: number;
  returnedAtMs: number;
}

/** Runs of one counter, with who got each and when, in 40 bytes each however long they are. */
export class Runs {
  size = 0;
  #ends = new BigUint64Array(2 * 16);
  #facts = new Float64Array(3 * 16);

  add(first: bigint, last: bigint, process: number, calledAtMs: number, returnedAtMs: number): void {
    if (2 * this.size === this.#ends.length) {
      const [ends, facts] = [this.#ends, this.#facts];
      this.#ends = new BigUint64Array(4 * this.size);
      this.#ends.set(ends);
      this.#facts = new Float64Array(6 * this.size);
      this.#facts.set(facts);
    }
    const at = this.size++;
    this.#ends[2 * at] = first;
    this.#ends[2 * at + 1] = last;
    this.#facts[3 * at] = process;
    this.#facts[3 * at + 1] = calledAtMs;
    this.#facts[3 * at + 2] = returnedAtMs;
  }

  entry(at: number): Entry {
    const [ends, facts] = [this.#ends, this.#facts];
    return {
      first: ends[2 * at],
      last: ends[2 * at + 1],
      process: facts[3 * at],
      calledAtMs: facts[3 * at + 1],
      returnedAtMs: facts[3 * at + 2],
    };
  }

  /** How many times an ID came again, and the first two entries that hold the lowest such ID. */
  repeats(): { count: number; id: bigint; entries: Entry[] } | undefined {
    // Sorting the two ends apart keeps the number of runs over each ID, and needs no comparator.
    const [firsts, lasts] = [new BigUint64Array(this.size), new BigUint64Array(this.size)];
    for (let at = 0; at < this.size; at++) [firsts[at], lasts[at]] = [this.#ends[2 * at], this.#ends[2 * at + 1]];
    firsts.sort();
    lasts.sort();
    let [count, id] = [0, -1n];
    for (let at = 1; at < this.size; at++) {
      if (firsts[at] > lasts[at - 1]) continue;
      if (count === 0) id = firsts[at];
      count += Number(lasts[at - 1] - firsts[at]) + 1;
    }
    if (count === 0) return undefined;
    const entries: Entry[] = [];
    for (let at = 0; entries.length < 2; at++)
      if (this.#ends[2 * at] <= id && id <= this.#ends[2 * at + 1]) entries.push(this.entry(at));
    return { count, id, entries };
  }

  /** Two entries where the second's call began after the first's returned, yet got no higher ID. */
  fall(acrossProcesses: boolean): [Entry, Entry] | undefined {
    const [ends, facts] = [this.#ends, this.#facts];
    const by = (fact: number) =>
      new Uint32Array(this.size).map((_, at) => at).sort((a, b) => facts[3 * a + fact] - facts[3 * b + fact]);
    const group = (at: number) => (acrossProcesses ? 0 : facts[3 * at]);
    const returns = by(2);
    const highest = new Map<number, number>();
    let returned = 0;
    for (const at of by(1)) {
      for (; returned < this.size && facts[3 * returns[returned] + 2] < facts[3 * at + 1]; returned++) {
        const done = returns[returned];
        const best = highest.get(group(done));
        if (best === undefined || ends[2 * done + 1] > ends[2 * best + 1]) highest.set(group(done), done);
      }
      const best = highest.get(group(at));
      if (best !== undefined && ends[2 * at] <= ends[2 * best + 1]) return [this.entry(best), this.entry(at)];
    }
    return undefined;
  }
}
