import type { VNode } from 'preact';
import { useEffect, useState } from 'preact/hooks';
import { inFormWords } from '../controls/labels.js';
import type { Call } from '../data/http.js';
import { type Outcome, outcomeOf } from '../data/requests.js';

const TYPING_PAUSE_MS = 200;

interface Sample {
  id: string;
}

/** The first ID of a key with a pattern. It shows only the sample of the definition that it is given now. */
export function Preview({ call, definition }: { call: Call; definition: object | undefined }): VNode {
  const [answer, setAnswer] = useState<Outcome<Sample> & { asked?: string }>({});
  const asked = JSON.stringify(definition);
  useEffect(() => {
    if (!definition) return;
    let current = true;
    const timer = setTimeout(async () => {
      const outcome = await outcomeOf(call<Sample>('POST', 'v1/preview', { definition }));
      if (current) setAnswer({ ...outcome, asked });
    }, TYPING_PAUSE_MS);
    return () => {
      current = false;
      clearTimeout(timer);
    };
  }, [asked]);

  const { value, failure } = answer.asked === asked ? answer : {};
  return (
    <output aria-label="Preview" class={value ? '' : 'note'}>
      {value?.id ?? inFormWords(failure?.message ?? 'A sample appears here. It uses up no ID.')}
    </output>
  );
}
