import { resolve } from "node:path";
import { type ActiveTasks, MAX_ACTIVE_TASKS } from "../../contract/public/live-api.js";
import type { ListRequest } from "../../contract/public/requests.js";
import type { DelegationList } from "../../contract/public/results.js";
import { listedDelegationSchema } from "../../contract/public/results.js";
import type { Caller } from "../access/caller.js";
import { ADMIN_WITHOUT_USER } from "../access/caller.js";
import { listRunningTasks } from "../results/task-runs.js";
import type { ResultSources } from "../results/task-summary.js";
import { summariseTask } from "../results/task-summary.js";
import { truncateList } from "../results/truncate.js";
import type { LauncherClient } from "../rpc-clients.js";
import type { Invocation } from "../store/records.js";
import type { Store } from "../store/store.js";

const DEFAULT_LIMIT = 50;

function toListed(
  sources: ResultSources,
  invocation: Invocation,
  showUser: boolean,
): DelegationList["delegations"][number] {
  return listedDelegationSchema.parse({
    ...summariseTask(sources, invocation),
    user: showUser ? invocation.user : undefined,
  });
}

/** The repository that a path is in. A deleted repository is still found by the folder where its tasks began. */
async function findCommonDir(
  store: Store,
  launcher: LauncherClient,
  user: string,
  path: string,
  everyone: boolean,
): Promise<string> {
  const known = store.findRepository(resolve(path), everyone ? undefined : user);
  if (known) return known.common_dir;
  if (user === ADMIN_WITHOUT_USER) return path;
  return (await launcher("resolve_repo", { user, path, ref: "HEAD" })).repository.common_dir;
}

/** The caller's delegations, or for an admin everyone's, newest first. */
export async function listDelegations(
  sources: ResultSources,
  launcher: LauncherClient,
  call: Caller,
  request: ListRequest,
): Promise<DelegationList> {
  const { store } = sources;
  const { repo_path, state, limit = DEFAULT_LIMIT } = request;
  const everyone = call.admin && sources.config.users !== undefined;
  const commonDir = repo_path && (await findCommonDir(store, launcher, call.user, repo_path, everyone));
  const found = store.listDelegations({ user: everyone ? undefined : call.user, state, commonDir }, limit + 1);
  const listed = found.slice(0, limit).map((invocation) => toListed(sources, invocation, everyone));
  const delegations = truncateList(listed, sources.config.limits.result_chars - 100);
  return { delegations, truncated: delegations.length < found.length };
}

/** Working tasks come first, so that a long queue cannot hide them. */
export function listActiveTasks(sources: ResultSources, call: Caller): ActiveTasks {
  const { store } = sources;
  const everyone = call.admin && sources.config.users !== undefined;
  const all = listRunningTasks(store, everyone ? undefined : call.user).filter(({ isTask }) => isTask);
  const atWork = all.filter(({ phase }) => phase !== "queued");
  const queued = all.filter(({ phase }) => phase === "queued");
  const tasks = [...atWork, ...queued]
    .slice(0, MAX_ACTIVE_TASKS)
    .map(({ id }) => toListed(sources, store.invocations.get(id), everyone));
  return { at_work: atWork.length, queued: queued.length, tasks };
}
