import type { VNode } from 'preact';
import { useEffect, useState } from 'preact/hooks';
import { Card, Field, Refusal, Warnings } from '../controls/controls.js';
import { Dialog } from '../controls/dialog.js';
import { useSubmission } from '../controls/forms.js';
import type { Failure } from '../data/http.js';

interface Props {
  failure?: Failure;
  hasMinted: boolean;
  onToken(token: string): void;
}

export function TokenForm({ failure, hasMinted, onToken }: Props): VNode {
  const { form } = useSubmission(async ({ token = '' }) => onToken(token));
  useEffect(() => document.getElementById('token')?.focus(), []);
  return (
    <div class="narrow">
      <Card title="Enter a token">
        <form method="post" {...form}>
          <p class="note">Use one from server.tokens in the config. It is kept in this tab until you close it.</p>
          <Field
            id="token"
            name="token"
            type="password"
            required
            pattern="\s*[!-~]+\s*"
            title="ASCII letters, digits and punctuation"
          />
          <Refusal failure={failure} />
          {hasMinted && (
            <Warnings warnings={['The IDs below go when another token is entered. Copy those that you need first.']} />
          )}
          <button type="submit">Continue</button>
        </form>
      </Card>
    </div>
  );
}

export function ForgetToken({ hasMinted, onForget }: { hasMinted: boolean; onForget(): void }): VNode {
  const [asking, setAsking] = useState(false);
  return (
    <>
      <button type="button" onClick={() => (hasMinted ? setAsking(true) : onForget())}>
        Forget token
      </button>
      {asking && (
        <Dialog title="Forget the token" verb="Forget" save={async () => onForget()} onClose={() => setAsking(false)}>
          <p>The list of IDs that were minted here goes with it. Copy those that you need first.</p>
        </Dialog>
      )}
    </>
  );
}
