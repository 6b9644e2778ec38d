const RESERVE = 'const result = await member.call((store) => store.reserve(this.#address(lane), request, guard));';

/** Bugs that the simulation must catch: a file in src, a text that it holds once, and what to put there. */
export const PLANTS = {
  'range-used-before-commit': [
    'ledger/counter.ts',
    RESERVE,
    `const row = await member.call((store) => store.counter(this.#address(lane)));
     const written = member.call((store) => store.reserve(this.#address(lane), request, guard));
     written.catch(() => {});
     const result = row && request.count > 0n ? { before: row.value, version: 0 } : await written;`,
  ],
  'hand-back-by-value': ['stores/memory.ts', 'row?.version !== version || row.value !== value', 'row?.value !== value'],
  'stripe-off-by-one': ['core/stripes.ts', '((from + 1n - this.#start) %', '((from + this.#width - this.#start) %'],
  'minting-past-horizon': ['minting/snowflake.ts', 'if (startMs + unitMs > window.horizonMs) return false;', ''],
  'late-reply-accepted': [
    'ledger/counter.ts',
    RESERVE,
    `let sent;
     const keepLate = (error) => {
       sent.then((reply) => { lane.late = reply; }, () => {});
       throw error;
     };
     const fresh = await member.call((store) => (sent = store.reserve(this.#address(lane), request, guard))).catch(keepLate);
     const result = lane.late ?? fresh;
     lane.late = undefined;`,
  ],
  'fence-ignored': ['ledger/member.ts', "(behindFence && this.state === 'fenced')", "this.state === 'fenced'"],
  'buffer-kept-behind-fence': ['engine/engine.ts', 'key.dropRevoked();', ';'],
  'seal-ignored': ['stores/memory.ts', "if (!this.#holds(guard)) return 'refused';", ''],
  'release-below-last-tick': ['ledger/lease.ts', 'held.window.usedUntilMs, null', 'held.window.startMs, null'],
  'no-floor': ['minting/buffer.ts', 'this.#source.rising && !strict ? known : this.#mark', 'this.#mark'],
  'advance-unheeded': ['engine/live-key.ts', 'if (record.past !== null)', 'if (false)'],
  'case-not-folded': ['core/template.ts', ".join('/').toLowerCase()", ".join('/')"],
  'wait-never-ends': ['minting/buffer.ts', 'this.#serve(() => this.#queue.expired && error);', ''],
  'repair-forgets': ['ledger/inventory.ts', 'of [stored, remembered].flatMap', 'of [stored].flatMap'],
};

export function withPlant(name, code) {
  const [file, target, bug] = PLANTS[name];
  if (code.split(target).length === 2) return code.replace(target, () => bug);
  throw new Error(`Cannot plant ${name}: src/${file} must hold this text once. Update plants.mjs.\n${target}`);
}

/** A Vite plugin that plants one bug as its file loads. */
export function planting(name) {
  const [file] = PLANTS[name];
  return {
    name: 'plant',
    enforce: 'pre',
    transform: (code, id) => (id.endsWith(`/src/${file}`) ? withPlant(name, code) : undefined),
  };
}
