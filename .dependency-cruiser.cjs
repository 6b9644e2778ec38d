// Imports run one way, down this list.
const layers = [
  'cli/',
  'server/',
  'index\\.ts',
  'engine/',
  'client/',
  'mongoose/',
  'gapless/',
  'stores/',
  'ledger/operations/',
  'ledger/ledger\\.ts',
  'ledger/joining/',
  'ledger/healing/',
  'ledger/forgetting/',
  'ledger/nodes/',
  'ledger/counters/',
  'ledger/keys/',
  'ledger/cluster/',
  'ledger/losses/',
  'ledger/database/',
  'ledger/format/',
  'ledger/store\\.ts',
  'minting/',
  'runtime/',
  'core/',
];

module.exports = {
  forbidden: [
    ...layers.slice(1).map((layer, above) => ({
      name: `upward-from-${layer.match(/\w+/g).join('-')}`,
      severity: 'error',
      from: { path: `^src/${layer}` },
      to: { path: `^src/(${layers.slice(0, above + 1).join('|')})` },
    })),
    {
      name: 'client-needs-only-fetch',
      severity: 'error',
      from: { path: '^src/(client|minting|runtime|core|ledger)/' },
      to: { dependencyTypes: ['core'] },
    },
    {
      name: 'client-has-no-store',
      severity: 'error',
      from: { path: '^src/client/' },
      to: { path: '^src/(stores|ledger)/' },
    },
    {
      name: 'gapless-needs-only-core',
      severity: 'error',
      from: { path: '^src/gapless/' },
      to: { path: '^(src/(?!gapless/|core/)|node_modules/)' },
    },
    {
      // The caller's schema brings its own Mongoose, which may be another copy than the one that we would find.
      name: 'plugin-loads-no-package',
      severity: 'error',
      from: { path: '^src/mongoose/' },
      to: { path: '^src/(?!mongoose/|gapless/|core/)|node_modules/', dependencyTypesNot: ['type-only'] },
    },
    {
      name: 'console-needs-only-core',
      severity: 'error',
      from: { path: '^src/console/' },
      to: { path: '^src/(?!console/|core/)' },
    },
    {
      name: 'stores-know-only-the-port',
      severity: 'error',
      from: { path: '^src/stores/' },
      to: { path: '^src/ledger/(?!store\\.ts)' },
    },
    {
      name: 'ledger-only-through-the-engine',
      severity: 'error',
      from: { path: '^src/(server|cli)/' },
      to: { path: '^src/ledger/', dependencyTypesNot: ['type-only'] },
    },
    { name: 'no-cycle', severity: 'error', from: {}, to: { circular: true } },
  ],
  options: { doNotFollow: { path: 'node_modules' }, tsPreCompilationDeps: true },
};
