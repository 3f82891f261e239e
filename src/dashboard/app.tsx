import type { VNode } from "preact";
import { useErrorBoundary, useMemo, useState } from "preact/hooks";
import { isBatchId } from "../contract/batch-id.js";
import type { CallerInfo } from "../contract/public/dashboard-api.js";
import { errorMessage } from "../util/errors.js";
import { ErrorMessage, Page } from "./components/layout.js";
import { ApiContext, createApi } from "./data/api.js";
import { CallerContext, dataChangeMarkers } from "./data/caller.js";
import { type Route, useRoute } from "./data/route.js";
import { LIVE_POLL_MS, useLoadedData } from "./data/use-loaded-data.js";
import { EvaluationListPage, EvaluationPage } from "./evaluation/evaluation-page.js";
import { HistoryPage } from "./pages/history.js";
import { LivePage } from "./pages/live.js";
import { ReviewPage } from "./pages/review.js";
import { SignInPage } from "./pages/sign-in.js";
import { UsagePage } from "./pages/usage.js";
import { PlanListPage, PlanPage } from "./plan/plan-page.js";
import { TaskPage } from "./task/task-page.js";

/** In the tab's own storage, which no request carries and which ends with the tab. */
const TOKEN_KEY = "agentbox-token";

const PAGES = {
  "": "Review",
  live: "Live",
  plans: "Plans",
  evaluations: "Evaluations",
  history: "History",
  usage: "Usage",
};

function Content({ route: { page, id, query } }: { route: Route }): VNode {
  const [crash] = useErrorBoundary();
  if (crash) return <ErrorMessage error={`This page cannot be shown: ${errorMessage(crash)}`} />;
  if (page === "") return <ReviewPage />;
  if (page === "live") return <LivePage query={query} />;
  if (page === "plans") return <PlanListPage />;
  if (page === "evaluations") return <EvaluationListPage />;
  if (page === "history") return <HistoryPage query={query} />;
  if (page === "usage") return <UsagePage query={query} />;
  if (page === "evaluation" && id) return <EvaluationPage id={id} />;
  if ((page === "task" || page === "plan") && id) return isBatchId(id) ? <PlanPage id={id} /> : <TaskPage id={id} />;
  return <Page title="There is no such page" />;
}

/** Its polling tells every page when the log has changed, and notices a revoked token on any of them. */
function AsCaller({ route }: { route: Route }): VNode {
  const { data, error } = useLoadedData<CallerInfo>(
    "caller",
    async (api, signal) => {
      const info = await api("describe_caller", {}, signal);
      dataChangeMarkers.logVersion = info.log_version;
      return info;
    },
    { every: LIVE_POLL_MS },
  );
  const caller = useMemo(() => data, [data?.user, data?.admin]);
  const content = useMemo(() => <Content key={`${route.page}/${route.id}`} route={route} />, [route]);
  return (
    <>
      <ErrorMessage error={error && caller ? `${error} This page may be out of date.` : error} />
      {caller && <CallerContext.Provider value={caller}>{content}</CallerContext.Provider>}
    </>
  );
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
            <a
              key={page}
              href={`#/${page}`}
              aria-current={[route.page, `${route.page}s`].includes(page) ? "page" : undefined}
            >
              {name}
            </a>
          ))}
        </nav>
        <button type="button" class="quiet" onClick={(): void => signOut()}>
          Sign out
        </button>
      </header>
      <main>
        <AsCaller route={route} />
      </main>
    </ApiContext.Provider>
  );
}
