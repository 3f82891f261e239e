import type { VNode } from "preact";
import { useEffect, useErrorBoundary, useMemo, useRef, useState } from "preact/hooks";
import { messageOf } from "../util/errors.js";
import { ErrorMessage, Page } from "./components/layout.js";
import { ApiContext, createApi } from "./data/api.js";
import { type Route, useRoute } from "./data/route.js";
import { HistoryPage } from "./pages/history.js";
import { LivePage } from "./pages/live.js";
import { UsagePage } from "./pages/usage.js";
import { TaskPage } from "./task/task-page.js";

interface Props {
  /** Why the last token stopped working. */
  refusal: string | undefined;
  onToken(token: string): void;
}

function SignInPage({ refusal, onToken }: Props): VNode {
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
    await createApi(token)("list_delegations", { limit: 1 }).then(
      () => onToken(token),
      (thrown) => setError(messageOf(thrown)),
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

/** In the tab's own storage, which no request carries and which ends with the tab. */
const TOKEN_KEY = "agentbox-token";

const PAGES = { "": "Live", history: "History", usage: "Usage" };

function Content({ route: { page, id, query } }: { route: Route }): VNode {
  const [crash] = useErrorBoundary();
  if (crash) return <ErrorMessage error={`This page cannot be shown: ${messageOf(crash)}`} />;
  if (page === "") return <LivePage query={query} />;
  if (page === "history") return <HistoryPage query={query} />;
  if (page === "usage") return <UsagePage query={query} />;
  if (page === "task" && id) return <TaskPage id={id} />;
  return <Page title="There is no such page" />;
}

export function App(): VNode {
  const [token, setToken] = useState(() => sessionStorage.getItem(TOKEN_KEY));
  const [refusal, setRefusal] = useState<string>();
  const route = useRoute();
  const signOut = (why?: string): void => {
    sessionStorage.removeItem(TOKEN_KEY);
    setRefusal(why);
    setToken(null);
  };
  const signIn = (given: string): void => {
    sessionStorage.setItem(TOKEN_KEY, given);
    setToken(given);
  };
  const api = useMemo(() => token && createApi(token, signOut), [token]);
  if (!api) return <SignInPage refusal={refusal} onToken={signIn} />;
  return (
    <ApiContext.Provider value={api}>
      <header class="top">
        <span class="brand">
          <img src="dashboard/icon.svg" alt="" width="22" height="22" />
          <span>agentbox</span>
        </span>
        <nav aria-label="Pages">
          {Object.entries(PAGES).map(([page, name]) => (
            <a key={page} href={`#/${page}`} aria-current={page === route.page ? "page" : undefined}>
              {name}
            </a>
          ))}
        </nav>
        <button type="button" class="quiet" onClick={(): void => signOut()}>
          Sign out
        </button>
      </header>
      <main>
        <Content key={`${route.page}/${route.id}`} route={route} />
      </main>
    </ApiContext.Provider>
  );
}
