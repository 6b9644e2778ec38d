import type { TargetedSubmitEvent } from 'preact';
import { useEffect, useRef, useState } from 'preact/hooks';
import type { Failure } from './http.js';

export interface Outcome<T> {
  value?: T;
  failure?: Failure;
}

const RETRY_MS = 4000;

/** Loads now, and `everyMs` after each answer while the tab is in view. A failure keeps the last value. */
export function usePoll<T>(load: () => Promise<T>, everyMs: number, revision = 0): Outcome<T> {
  const [outcome, setOutcome] = useState<Outcome<T>>({});
  useEffect(() => {
    let timer: ReturnType<typeof setTimeout> | undefined;
    let stopped = false;
    const poll = async (): Promise<void> => {
      const next: Outcome<T> = await load().then(
        (value) => ({ value }),
        (failure: Failure) => ({ failure }),
      );
      if (stopped) return;
      setOutcome(({ value }) => ({ value, ...next }));
      if (next.failure?.status !== 401) later(next.failure ? Math.min(everyMs, RETRY_MS) : everyMs);
    };
    const later = (ms: number): void => {
      timer = setTimeout(() => (document.hidden ? later(500) : poll()), ms);
    };
    void poll();
    return () => {
      stopped = true;
      clearTimeout(timer);
    };
  }, [revision]);
  return outcome;
}

export type Entries = Record<string, string>;

/** What is filled in, without stray spaces. A blank field is left out, so that the service's default applies. */
export function entriesOf(form: HTMLFormElement): Entries {
  const entries = Array.from(new FormData(form), ([name, value]) => [name, String(value).trim()]);
  return Object.fromEntries(entries.filter(([, value]) => value));
}

export interface Submission<T> extends Outcome<T> {
  busy: boolean;
  onSubmit(event: TargetedSubmitEvent<HTMLFormElement>): Promise<void>;
}

/** Sends a form, one request at a time. */
export function useSubmission<T>(send: (entries: Entries) => Promise<T>): Submission<T> {
  const [outcome, setOutcome] = useState<Outcome<T>>({});
  const busy = useRef(false);
  return {
    ...outcome,
    busy: busy.current,
    async onSubmit(event) {
      event.preventDefault();
      if (busy.current) return;
      busy.current = true;
      setOutcome({});
      try {
        setOutcome({ value: await send(entriesOf(event.currentTarget)) });
      } catch (failure) {
        setOutcome({ failure: failure as Failure });
      }
      busy.current = false;
    },
  };
}
