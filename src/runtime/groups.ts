interface Group<Item, Result> {
  items: Item[];
  isOpen: boolean;
  written: Promise<Result>;
}

/**
 * Lets the changes that wait for one record share a write. If each raced for the record by itself, only one would win
 * each round, and a hundred together would take longer than a call may.
 */
export class Groups<Item, Result> {
  readonly #latest = new Map<string, Group<Item, Result>>();

  /** Items that arrive during a write of `name` go together into the next, which is the `write` of the first of them. */
  add(name: string, item: Item, write: (items: Item[]) => Promise<Result>): Promise<Result> {
    const before = this.#latest.get(name);
    if (before?.isOpen) {
      before.items.push(item);
      return before.written;
    }

    const writeInTurn = async (): Promise<Result> => {
      await Promise.allSettled([before?.written]);
      group.isOpen = false;
      return write(group.items).finally(() => {
        if (this.#latest.get(name) === group) this.#latest.delete(name);
      });
    };
    const group: Group<Item, Result> = { items: [item], isOpen: true, written: writeInTurn() };
    this.#latest.set(name, group);
    return group.written;
  }
}
