const SEND = 'database.batches.reserve(this.#address, request, guard)';
const RESERVE = `const reply = await ${SEND};`;

/** Bugs that only a seed with a witness can show. The fourth of each matches the failure that it must cause. */
export const WITNESS_PLANTS = {
  'witness-read-as-floor': [
    'ledger/counters/pair.ts',
    'let floor = ABSENT;',
    `let floor = ABSENT;
     if (move.count > 0n) {
       floor = larger(move.floor, await this.#witness.read());
       const { grant, found } = await this.#own.write(purpose, { ...move, floor }, true);
       const seen = await this.#witness.write(purpose, this.#witness.moveTo(grant.to), true);
       return { grant: { ...grant, witnessVersion: seen.grant.version }, reached: undefined, moved: grant.to > found };
     }`,
    'witness had not granted|repeat: ',
  ],
  'minting-before-witness': [
    'ledger/counters/pair.ts',
    'const { from, to } = own.grant;',
    `const { from, to } = own.grant;
     if (from < to) {
       this.#witness.write(purpose, { count: to - from, floor: from, limit: to }, true).catch(() => {});
       return { grant: own.grant, reached: undefined, moved };
     }`,
    'witness had not granted',
  ],
  'horizon-unwitnessed': [
    'ledger/nodes/claim.ts',
    'for (const copy of this.#copies()) {',
    'for (const copy of this.#leastMs > 0 ? [this.#home] : this.#copies()) {',
    'had not reserved at the witness|is fenced',
  ],
  'key-unwitnessed': [
    'ledger/keys/copies.ts',
    '!(await this.#propose(witness, record))',
    'false',
    'key: |two different keys|report: ',
  ],
  'witness-overtaken': ['ledger/counters/pair.ts', 'own.found > witnessAt ?', 'false ?', 'gap: '],
  'overtaking-taken-for-loss': [
    'ledger/counters/pair.ts',
    'if (seen.from < to)',
    'if (seen.from > from) this.#cluster.recovery.noteLoss(own.database); if (seen.from < to)',
    'report: ',
  ],
  'claim-ignores-witness': [
    'ledger/nodes/claim.ts',
    'horizonOf(witness?.previous), ',
    '',
    "before the witness's horizon",
  ],
  'horizons-not-migrated': [
    'ledger/operations/copy.ts',
    'if (witness) await this.#put(',
    'if (false) await this.#put(',
    'gave horizons.2 no',
  ],
  'hand-back-past-witness': [
    'ledger/counters/pair.ts',
    'version: Number(last.witnessVersion) }))) return false;',
    'version: Number(last.witnessVersion) })));',
    'hand-back: ',
  ],
};

/** A forgotten counter that comes back shows as a row or an ID, or else its absence is taken for a loss. */
const CAME_BACK = 'forgotten: |though forgotten|repeat: |STORE_ROLLED_BACK|was fenced|report: ';

/** Bugs that only a seed with scoped keys can show, in the same form. */
export const SCOPED_PLANTS = {
  'results-to-wrong-rows': [
    'ledger/database/batches.ts',
    'store.reserve(row, items, guard)',
    'store.reserve(row, items, guard).then((results) => results.reverse())',
    'had not granted|STORE_ROLLED_BACK',
  ],
  'batch-under-one-guard': [
    'ledger/database/batches.ts',
    'b.row.generation && sameGuard(a.guard, b.guard)',
    'b.row.generation',
    'batch: ',
  ],
  'failed-row-taken-for-absent': [
    'ledger/database/batches.ts',
    'store.reserve(row, items, guard)',
    "store.reserve(row, items, guard).then((all) => all.map((one) => (one instanceof Error ? 'missing' : one)))",
    'STORE_ROLLED_BACK|was fenced|report: ',
  ],
  'forget-keeps-stamp': ['ledger/forgetting/removal.ts', 'format: FORMAT, forgetting }', 'format: FORMAT }', CAME_BACK],
  'rows-removed-before-stamp': [
    'ledger/forgetting/forget.ts',
    'await this.#storeDecision(databases, cluster.geometry);',
    `await this.#storeDecision(databases, cluster.geometry);
     for (const database of databases) await this.#removeRows(database, cluster.geometry);`,
    CAME_BACK,
  ],
  'new-guard-not-asked': [
    'ledger/counters/side.ts',
    'this.#clearedUnder !== guard.body',
    '!this.#clearedUnder',
    // The fence that a vanished row brings can also show as a process that never mints again.
    `${CAME_BACK}|progress: `,
  ],
  'decisions-read-once': ['ledger/counters/forgotten.ts', 'known?.guard.body === guard.body', 'known', CAME_BACK],
  'forgotten-ids-kept': ['engine/keys/live-key.ts', 'this.#dropForgotten(old);', '', 'though forgotten'],
  'forget-takes-too-much': [
    'ledger/counters/forgotten.ts',
    'this.#names.endedBefore(counter, before)',
    'true',
    'unasked|got KEY_RETIRED',
  ],
  'removal-stops-at-first-page': ['ledger/forgetting/forget.ts', 'removed += chosen.length;', 'break;', 'forgotten: '],
  'earlier-generation-untold': [
    'ledger/forgetting/forget.ts',
    'await this.#tellThoseLeftBehind(database, stamp);',
    ';',
    CAME_BACK,
  ],
  'healing-revives': ['ledger/healing/heal.ts', 'counter ? { forgotten } : undefined', 'undefined', 'forgotten: '],
  'migration-drops-decisions': ['ledger/operations/copy.ts', 'allDecisions(databases, geometry)', '[]', CAME_BACK],
  'walk-skips-unanchored': [
    'ledger/counters/walk.ts',
    'if (await readRow(place, counter)) return undefined;',
    'return undefined;',
    'walk: ',
  ],
  'scan-stops-at-empty-page': [
    'ledger/counters/scan.ts',
    'cursor === undefined ?',
    'cursor === undefined || rows.length === 0 ?',
    'walk: |forgotten: |copy: ',
  ],
};

/** Bugs that only a seed with a migration can show, in the same form. */
export const MOVE_PLANTS = {
  'early-copy-trusted': [
    'ledger/operations/counter-copy.ts',
    'found > wanted && !this.#corrections.mayLower',
    '(found < wanted || !this.#corrections.mayLower)',
    'copy: |repeat: |STORE_ROLLED_BACK',
  ],
  'hand-back-not-copied': ['ledger/operations/copy.ts', '{ mayLower, forgotten }', '{ forgotten }', 'copy: '],
  'forgotten-copy-kept': ['ledger/operations/counter-copy.ts', 'this.#removalsOf(joined)', '[]', 'forgotten: '],
  'pending-target-joined': [
    'ledger/joining/destination.ts',
    " && stamp.state !== 'pending'",
    '',
    'copy: |walk: |horizon: |repeat: |got (STORE_ROLLED_BACK|UNKNOWN_KEY)',
  ],
  'old-grants-handed-back': [
    'ledger/counters/counter.ts',
    'grants.filter(({ stripes }) => stripes === row.stripes)',
    'grants.flatMap((grant) => grant.database.state === "moved" ? { ...grant, database: this.#cluster.at(row.index) } : grant.stripes === row.stripes ? grant : [])',
    'hand-back: ',
  ],
  'callers-do-not-wait': [
    'ledger/ledger.ts',
    'await this.#attempt.done;',
    'this.#attempt.done.catch(() => {}); throw error;',
    'got STORE_MOVED',
  ],
};

/** Bugs that the simulation must catch: a file in src, a text that it holds once, and what to put there. */
export const PLANTS = {
  'loan-from-the-present': [
    'ledger/nodes/lender.ts',
    'claim: claim.id, startMs, horizonMs',
    'claim: claim.id, startMs: Math.floor(database.nowMs()), horizonMs',
  ],
  'range-used-before-commit': [
    'ledger/counters/side.ts',
    RESERVE,
    `const row = await database.batches.counter(this.#address);
     const written = ${SEND};
     written.catch(() => {});
     const reply = row && request.count > 0n ? { before: row.value, version: 0 } : await written;`,
  ],
  'hand-back-by-value': [
    'stores/memory.ts',
    'stored?.version !== version || stored.value !== value',
    'stored?.value !== value',
  ],
  'stripe-off-by-one': ['core/stripes.ts', '((from + 1n - this.#start) %', '((from + this.#width - this.#start) %'],
  'minting-past-horizon': ['minting/snowflake.ts', 'if (startMs + unitMs > window.horizonMs) return false;', ''],
  'late-reply-accepted': [
    'ledger/counters/side.ts',
    RESERVE,
    `let sent;
     const keepLate = (error) => {
       sent.then((reply) => { this.late = reply; }, () => {});
       throw error;
     };
     const send = (store) => (sent = store.reserve(this.#address, [{ row: this.#address, request, guard }], guard).then(([one]) => one));
     const fresh = await database.callBriefly(send).catch(keepLate);
     const reply = this.late ?? fresh;
     this.late = undefined;`,
  ],
  'fence-ignored': ['ledger/database/standing.ts', "mint: ['open'],", "mint: ['open', 'fenced'],"],
  'buffer-kept-behind-fence': ['engine/keys/live-keys.ts', 'key.dropRevoked();', ';'],
  'poll-never-checks': ['ledger/losses/losses.ts', 'inquiry.observers.sample()', '[]'],
  'first-tick-rounded-down': ['minting/snowflake.ts', 'Math.ceil((window.startMs', 'Math.floor((window.startMs'],
  'seal-ignored': ['stores/memory.ts', "if (!this.#holds(guard)) return 'refused';", ''],
  'release-below-last-tick': ['ledger/nodes/claim.ts', 'this.window.usedUntilMs, null', 'this.window.startMs, null'],
  'no-floor': ['minting/buffer.ts', 'this.source.rising && !strict ? larger(highest, mark) : mark', 'mark'],
  'advance-unheeded': ['engine/keys/live-key.ts', 'if (record.past !== null)', 'if (false)'],
  'case-not-folded': [
    'core/template/template.ts',
    'foldName(values.get(name) as string)',
    'values.get(name) as string',
  ],
  'wait-never-ends': ['minting/buffer.ts', 'this.#serve(() => this.#queue.expired && error);', ''],
  'repair-forgets': ['ledger/operations/inventory.ts', '[stored, remembered, ...advances]', '[stored, ...advances]'],
  'second-key-unheeded': ['ledger/keys/lost-changes.ts', 'copy.id !== known.id && isCreated(copy)', 'false'],
  ...WITNESS_PLANTS,
  ...SCOPED_PLANTS,
  ...MOVE_PLANTS,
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
