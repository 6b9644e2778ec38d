import { describe } from 'vitest';
import { mintingSuite } from '../../harness/minting-suite.js';
import { PATIENT_MS } from '../../harness/rig.js';

describe.each([true, false])('with background: %s', (background) => {
  mintingSuite(
    async (rig, { keys, ...options }) => {
      // The server does not declare the keys, or the values that it held itself would be gaps in the client's.
      await (await rig.open({ ...options, keys })).close();
      const { url } = await rig.serve(options);
      return rig.connect({ urls: [url], timeoutMs: options.timeoutMs ?? PATIENT_MS, background });
    },
    { isRemote: true, mintsAll: background },
  );
});
