/** Runs a bounded number of jobs at a time. The others wait in the order of their arrival. */
export class Slots {
  readonly #waiting: (() => void)[] = [];
  #free: number;

  constructor(count: number) {
    this.#free = count;
  }

  async run<T>(job: () => Promise<T>): Promise<T> {
    if (this.#free > 0) this.#free--;
    else await new Promise<void>((start) => this.#waiting.push(start));

    try {
      return await job();
    } finally {
      const startNext = this.#waiting.shift();
      if (startNext) startNext();
      else this.#free++;
    }
  }
}
