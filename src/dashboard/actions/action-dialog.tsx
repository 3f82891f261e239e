import type { ComponentChildren, VNode } from "preact";
import { useId, useLayoutEffect, useRef, useState } from "preact/hooks";
import { errorMessage } from "../../util/errors.js";
import { ErrorMessage } from "../components/layout.js";
import { type DashboardApi, useApi } from "../data/api.js";
import { dataChangeMarkers } from "../data/caller.js";

/** A field's text. An empty one is undefined. */
export type FormValues = Record<string, string | undefined>;

interface Props {
  /** Of the button that opens it. */
  label: string;
  title: string;
  confirm: string;
  dismiss?: string;
  tone?: "primary" | "danger";
  disabled?: boolean;
  /** `key` stays the same while the values do, so that a repeat after a lost answer starts nothing twice. */
  act(api: DashboardApi, values: FormValues, key: string): Promise<unknown>;
  children: ComponentChildren;
}

/** `crypto.randomUUID` is missing on a page that is served without TLS. */
const randomKey = (): string => crypto.getRandomValues(new Uint32Array(4)).join("-");

function OpenDialog({
  title,
  confirm,
  dismiss = "Close",
  tone = "primary",
  act,
  children,
  openings,
  onClose,
}: Props & { openings: number; onClose(): void }): VNode {
  const api = useApi();
  const [dialog, titleId] = [useRef<HTMLDialogElement>(null), useId()];
  const key = useRef(randomKey());
  const [state, setState] = useState<{ busy?: boolean; error?: string }>({});
  // At once, so that the next key goes to it.
  useLayoutEffect(() => dialog.current?.showModal(), [openings]);
  const close = (): void => {
    // It may be open again by the time of this event. And a slip onto Escape must not lose a long text.
    if (!dialog.current?.open && !dialog.current?.querySelector("textarea")?.value) onClose();
  };
  const submit = async (event: Event): Promise<void> => {
    event.preventDefault();
    if (state.busy) return;
    const entries = [...new FormData(event.currentTarget as HTMLFormElement)];
    setState({ busy: true });
    try {
      await act(
        api,
        Object.fromEntries(entries.map(([name, value]) => [name, String(value).trim() || undefined])),
        key.current,
      );
      dataChangeMarkers.actions++;
      dialog.current?.close();
      onClose();
      // The button that opened it is likely to go, and would take the focus with it.
      document.querySelector("h1")?.focus();
    } catch (thrown) {
      setState({ error: errorMessage(thrown) });
    }
  };
  const renewKey = (): void => {
    key.current = randomKey();
  };
  return (
    <dialog ref={dialog} class="card" aria-labelledby={titleId} onClose={close}>
      <form onSubmit={submit} onInput={renewKey}>
        <h2 id={titleId}>{title}</h2>
        {children}
        <ErrorMessage error={state.error} />
        <div class="buttons">
          <button type="button" onClick={(): void => dialog.current?.close()}>
            {dismiss}
          </button>
          <button type="submit" class={tone} aria-disabled={state.busy}>
            {state.busy ? "Waiting…" : confirm}
          </button>
        </div>
      </form>
    </dialog>
  );
}

/** A button whose dialog asks before it acts. A refusal is shown there, and what was typed stays. */
export function ActionButton(props: Props): VNode {
  const [openings, setOpenings] = useState(0);
  // Opening the dialog does no harm yet.
  const tone = props.tone === "danger" ? undefined : props.tone;
  return (
    <>
      <button type="button" class={tone} disabled={props.disabled} onClick={(): void => setOpenings(openings + 1)}>
        {props.label}
      </button>
      {openings > 0 && <OpenDialog {...props} openings={openings} onClose={(): void => setOpenings(0)} />}
    </>
  );
}
