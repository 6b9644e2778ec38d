import type { ComponentChildren, VNode } from 'preact';
import { useEffect, useId, useRef, useState } from 'preact/hooks';
import { type Failure, withDoubt } from '../data/http.js';
import { Refusal } from './controls.js';
import { type Entries, useSubmission } from './forms.js';

interface Props {
  title: string;
  /** The label of the button that does it. */
  verb: string;
  /** Reads the form, if not in the usual way. */
  read?(form: HTMLFormElement): Entries;
  /** Says what cannot be undone, if anything. The dialog then asks before it saves. */
  review?(entries: Entries): Promise<string | undefined>;
  save(entries: Entries): Promise<void>;
  onClose(): void;
  children: ComponentChildren;
}

/** A form that changes something. It stays open while it saves, as a request that was sent cannot be called back. */
export function Dialog({ title, verb, read, review, save, onClose, children }: Props): VNode {
  const id = useId();
  const dialog = useRef<HTMLDialogElement>(null);
  const [saving, setSaving] = useState(false);
  useEffect(() => {
    const opener = document.activeElement as HTMLElement;
    dialog.current?.showModal();
    // A browser gives the focus back when a dialog is closed, but not when it is removed, as it is after a save.
    return () => void setTimeout(() => document.activeElement === document.body && opener.focus());
  }, []);

  const { value, failure, form } = useSubmission<string | undefined>(async (entries) => {
    const toAsk = question ? undefined : await review?.(entries);
    if (toAsk || !dialog.current?.open) return toAsk;

    setSaving(true);
    try {
      await save(entries);
      onClose();
    } catch (failure) {
      throw withDoubt(failure as Failure, 'The change may have been made all the same.');
    } finally {
      setSaving(false);
    }
  }, read);
  const question: string | undefined = value;

  return (
    <dialog
      ref={dialog}
      class="card"
      aria-labelledby={id}
      onCancel={(event) => saving && event.preventDefault()}
      // A browser lets a second Escape close it regardless.
      onClose={() => (saving ? dialog.current?.showModal() : onClose())}
    >
      <h2 id={id}>{title}</h2>
      <form {...form}>
        {children}
        <footer>
          <Refusal failure={failure} />
          {question && (
            <p class="problem warn" role="alert">
              {question} This cannot be undone.
            </p>
          )}
          {saving && <p class="note">Saving. The change has been sent, and can no longer be cancelled.</p>}
          <button type="button" disabled={saving} onClick={() => dialog.current?.close()}>
            Cancel
          </button>
          <button type="submit">{question ? `Yes, ${verb.toLowerCase()}` : verb}</button>
        </footer>
      </form>
    </dialog>
  );
}
