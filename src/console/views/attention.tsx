import type { VNode } from 'preact';
import { useState } from 'preact/hooks';
import type { Finding } from '../../core/types/console-replies.js';
import { Badge, type Tone } from '../controls/controls.js';
import { inFormWords } from '../controls/labels.js';

const FIRST_FEW = 4;

export const TONES: Record<Finding['level'], Tone | undefined> = { danger: 'bad', warning: 'warn', note: undefined };

interface Props {
  findings: Finding[];
  /** The keys that can be opened. */
  keys: ReadonlyMap<string, unknown>;
  onChoose(name: string): void;
}

/** What is wrong, and what to do about it. */
export function Attention({ findings, keys, onChoose }: Props): VNode | null {
  const [showsAll, setShowsAll] = useState(false);
  if (findings.length === 0) return null;

  return (
    <section class="card attention" aria-label="Findings">
      <ul>
        {findings.slice(0, showsAll ? undefined : FIRST_FEW).map(({ level, message, key }, place) => (
          // A message holds counts and ages, so it cannot be the key: the button would be remade under the pointer.
          <li key={place}>
            <Badge tone={TONES[level]}>{level}</Badge>
            <p>{inFormWords(message)}</p>
            {key !== undefined && keys.has(key) && (
              <button type="button" aria-label={`Open ${key}`} onClick={() => onChoose(key)}>
                Open
              </button>
            )}
          </li>
        ))}
      </ul>
      {findings.length > FIRST_FEW && (
        <button type="button" class="link" onClick={() => setShowsAll(!showsAll)}>
          {showsAll ? 'Show fewer' : `Show all ${findings.length}`}
        </button>
      )}
    </section>
  );
}
