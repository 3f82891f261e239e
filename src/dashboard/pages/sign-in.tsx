import type { VNode } from "preact";
import { useEffect, useRef, useState } from "preact/hooks";
import { errorMessage } from "../../util/errors.js";
import { ErrorMessage } from "../components/layout.js";
import { createApi } from "../data/api.js";

interface Props {
  /** Why the last token stopped working. */
  refusal: string | undefined;
  onToken(token: string): void;
}

export function SignInPage({ refusal, onToken }: Props): VNode {
  const [error, setError] = useState(refusal);
  const input = useRef<HTMLInputElement>(null);
  useEffect(() => {
    document.title = "Sign in · agentbox";
    input.current?.focus();
  }, []);
  const submit = async (event: Event): Promise<void> => {
    event.preventDefault();
    const token = input.current?.value.trim() ?? "";
    if (!/^[!-~]+$/.test(token))
      return setError("That is not a token. A token is a single word that begins with abx_.");
    await createApi(token)("describe_caller", {}).then(
      () => onToken(token),
      (thrown) => setError(errorMessage(thrown)),
    );
  };
  return (
    <main class="sign-in">
      <form class="card" onSubmit={submit}>
        <h1 class="brand">
          <img src="dashboard/icon.svg" alt="" width="28" height="28" />
          agentbox
        </h1>
        <div class="field">
          <label for="token">Token</label>
          {/* With no name, no submission of the form could put it in a URL. */}
          <input id="token" ref={input} type="password" autocomplete="current-password" placeholder="abx_…" required />
        </div>
        <ErrorMessage error={error} />
        <button type="submit" class="primary">
          Sign in
        </button>
        <p class="muted">
          An admin makes one with <code>agentbox token create</code>. It is kept in this tab only.
        </p>
      </form>
    </main>
  );
}
