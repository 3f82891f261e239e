import type { VNode } from "preact";
import { useErrorBoundary, useMemo, useState } from "preact/hooks";
import { errorMessage } from "../util/errors.js";
import { ErrorMessage, Page } from "./components/layout.js";
import { ApiContext, createApi } from "./data/api.js";
import { type Route, useRoute } from "./data/route.js";
import { HistoryPage } from "./pages/history.js";
import { LivePage } from "./pages/live.js";
import { SignInPage } from "./pages/sign-in.js";
import { UsagePage } from "./pages/usage.js";
import { TaskPage } from "./task/task-page.js";

/** In the tab's own storage, which no request carries and which ends with the tab. */
const TOKEN_KEY = "agentbox-token";

const PAGES = { "": "Live", history: "History", usage: "Usage" };

function Content({ route: { page, id, query } }: { route: Route }): VNode {
  const [crash] = useErrorBoundary();
  if (crash) return <ErrorMessage error={`This page cannot be shown: ${errorMessage(crash)}`} />;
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
