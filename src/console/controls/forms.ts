import type { TargetedSubmitEvent } from 'preact';
import { useRef, useState } from 'preact/hooks';
import { type Outcome, outcomeOf } from '../data/requests.js';

export type Entries = Record<string, string>;

/** Digits in groups, as in 50,000 or 1,00,000 or 50 000. A point is left out, as it may be a decimal one. */
const GROUPED = /^\d{1,3}([\s,_'’]\d{2,3})*[\s,_'’]\d{3}$/;

/** What is filled in, as it is meant. A blank field is left out, so that the service's default applies. */
export function entriesOf(form: HTMLFormElement): Entries {
  const meant = (name: string, typed: string): string => {
    // `acme ` is another scope than `acme`.
    if (name === 'scope') return typed;
    const text = typed.trim();
    const isNumeric = (form.elements.namedItem(name) as HTMLElement).inputMode === 'numeric';
    return isNumeric && GROUPED.test(text) ? text.replace(/\D/g, '') : text;
  };
  const entries = Object.entries(entriesAsTyped(form)).map(([name, typed]) => [name, meant(name, typed)]);
  return Object.fromEntries(entries.filter(([, value]) => value));
}

/** What is filled in, with every space. Only an empty field is left out. */
export function entriesAsTyped(form: HTMLFormElement): Entries {
  const entries = Array.from(new FormData(form), ([name, value]) => [name, String(value)]);
  return Object.fromEntries(entries.filter(([, value]) => value));
}

/** What a field holds. */
export type Filling = Pick<HTMLInputElement, 'value' | 'checked'>;

/** Gives the form's fields what was last put into them, as some may have left the form and come back empty. */
export function refill(form: HTMLFormElement, fillings: ReadonlyMap<string, Filling>): void {
  for (const [name, filling] of fillings) Object.assign(form.elements.namedItem(name) ?? {}, filling);
}

interface Submission<T> extends Outcome<T> {
  /** For the form element. */
  form: {
    'aria-busy': boolean;
    onInput(): void;
    onSubmit(event: TargetedSubmitEvent<HTMLFormElement>): Promise<void>;
  };
}

/** Sends a form, one request at a time. The outcome goes as soon as the input changes. */
export function useSubmission<T>(send: (entries: Entries) => Promise<T>, read = entriesOf): Submission<T> {
  const [outcome, setOutcome] = useState<Outcome<T>>({});
  const busy = useRef(false);
  const changed = useRef(false);

  const onInput = (): void => {
    changed.current = true;
    setOutcome({});
  };
  const onSubmit = async (event: TargetedSubmitEvent<HTMLFormElement>): Promise<void> => {
    event.preventDefault();
    if (busy.current) return;

    busy.current = true;
    changed.current = false;
    setOutcome({});
    const { value, failure } = await outcomeOf(send(read(event.currentTarget)));
    busy.current = false;
    setOutcome(changed.current ? { failure } : { value, failure });
  };
  return { ...outcome, form: { 'aria-busy': busy.current, onInput, onSubmit } };
}

/** A double click, or an Enter that is held down, would mint twice or confirm a question that nobody has read. */
export function ignoreRepeatedSubmits(): void {
  document.addEventListener('click', (event) => {
    const submits = event.target instanceof HTMLButtonElement && event.target.type === 'submit';
    if (submits && event.detail > 1) event.preventDefault();
  });
  document.addEventListener('keydown', (event) => {
    if (event.key === 'Enter' && event.repeat) event.preventDefault();
  });
}
