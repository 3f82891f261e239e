import { resolve } from "node:path";
import { type ActiveTasks, MAX_ACTIVE_TASKS } from "../../contract/public/active-tasks-and-gpu-history-api.js";
import type { ListRequest } from "../../contract/public/requests.js";
import { type DelegationList, listedDelegationSchema } from "../../contract/public/results.js";
import { type Caller, USERLESS_ADMIN_NAME } from "../access/caller.js";
import { type ResultDeps, resultWithoutUntrusted } from "../results/result-without-untrusted.js";
import { listRunningTasks } from "../results/task-runs.js";
import { truncateList } from "../results/truncate.js";
import type { LauncherClient } from "../rpc-clients.js";
import type { Invocation } from "../store/records.js";

const DEFAULT_LIMIT = 50;

/** The user whose tasks the caller lists, or undefined for an admin, who lists everyone's. */
function listedUser({ config }: ResultDeps, { admin, user }: Caller): string | undefined {
  return admin && config.users ? undefined : user;
}

function toListed(sources: ResultDeps, caller: Caller, invocation: Invocation): DelegationList["delegations"][number] {
  const user = listedUser(sources, caller) === undefined ? invocation.user : undefined;
  return listedDelegationSchema.parse({ ...resultWithoutUntrusted(sources, invocation), user });
}

/** The caller's delegations, or for an admin everyone's, newest first. */
export async function listDelegations(
  sources: ResultDeps,
  launcher: LauncherClient,
  call: Caller,
  request: ListRequest,
): Promise<DelegationList> {
  const { store } = sources;
  const { repo_path, state, limit = DEFAULT_LIMIT } = request;
  const user = listedUser(sources, call);
  const findCommonDir = async (path: string): Promise<string> => {
    // A deleted repository is still found by the folder where its tasks began.
    const known = store.findRepository(resolve(path), user);
    if (known) return known.common_dir;
    if (call.user === USERLESS_ADMIN_NAME) return path;
    return (await launcher("resolve_repo", { user: call.user, path, ref: "HEAD" })).repository.common_dir;
  };
  const common_dir = repo_path && (await findCommonDir(repo_path));
  const found = store.listDelegations({ user, state, common_dir }, limit + 1);
  const listed = found.slice(0, limit).map((invocation) => toListed(sources, call, invocation));
  const delegations = truncateList(listed, sources.config.limits.result_chars - 100);
  return { delegations, truncated: delegations.length < found.length };
}

/** Working tasks come first, so that a long queue cannot hide them. */
export function listActiveTasks(sources: ResultDeps, call: Caller): ActiveTasks {
  const { store } = sources;
  const all = listRunningTasks(store, listedUser(sources, call)).filter(({ isTask }) => isTask);
  const atWork = all.filter(({ phase }) => phase !== "queued");
  const queued = all.filter(({ phase }) => phase === "queued");
  const tasks = [...atWork, ...queued]
    .slice(0, MAX_ACTIVE_TASKS)
    .map(({ id }) => toListed(sources, call, store.invocations.get(id)));
  return { at_work: atWork.length, queued: queued.length, tasks };
}
