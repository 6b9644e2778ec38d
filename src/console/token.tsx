import type { VNode } from 'preact';
import { useEffect } from 'preact/hooks';
import { Card, Field, Problem } from './controls.js';
import type { Failure } from './http.js';
import { useSubmission } from './requests.js';

export function TokenForm({ failure, onToken }: { failure?: Failure; onToken(token: string): void }): VNode {
  const { onSubmit } = useSubmission(async ({ token = '' }) => onToken(token));
  useEffect(() => document.getElementById('token')?.focus(), []);
  return (
    <div class="narrow">
      <Card title="Enter a token">
        <form method="post" onSubmit={onSubmit}>
          <p class="note">Use one from server.tokens in the config. It is kept in this tab until you close it.</p>
          <Field
            label="Token"
            id="token"
            name="token"
            type="password"
            required
            pattern="\s*[!-~]+\s*"
            title="ASCII letters, digits and punctuation"
          />
          <Problem failure={failure} />
          <button type="submit">Continue</button>
        </form>
      </Card>
    </div>
  );
}
