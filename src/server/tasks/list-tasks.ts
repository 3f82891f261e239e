import { type ActiveTasks, MAX_ACTIVE_TASKS } from "../../contract/public/active-tasks-and-gpu-history-api.js";
import type { TaskAndBranchList } from "../../contract/public/branches.js";
import type { ListRequest } from "../../contract/public/requests.js";
import {
  type DelegationList,
  type ListedCheck,
  listedCheckSchema,
  listedDelegationSchema,
} from "../../contract/public/results.js";
import { jsonLength } from "../../util/json.js";
import type { ApiCall, Caller } from "../access/caller.js";
import { type BranchDeps, listBranches } from "../branches/list-branches.js";
import { checkResultWithoutUntrusted } from "../results/build-result.js";
import { checkAsTaskResult } from "../results/check-as-task-result.js";
import { type ResultDeps, resultWithoutUntrusted } from "../results/result-without-untrusted.js";
import { listRunningTasks } from "../results/task-runs.js";
import { truncateList } from "../results/truncate.js";
import type { Invocation, Job } from "../store/records.js";
import { findGitCommonDir } from "./repository-source.js";

const DEFAULT_LIMIT = 50;

/** The user whose tasks the caller lists, or undefined for an admin, who lists everyone's. */
function listedUser({ config }: ResultDeps, { admin, user }: Caller): string | undefined {
  return admin && config.users ? undefined : user;
}

function toListed(sources: ResultDeps, caller: Caller, invocation: Invocation): DelegationList["delegations"][number] {
  const user = listedUser(sources, caller) === undefined ? invocation.user : undefined;
  return listedDelegationSchema.parse({ ...resultWithoutUntrusted(sources, invocation), user });
}

function toListedCheck(sources: ResultDeps, caller: Caller, invocation: Invocation): ListedCheck {
  const user = listedUser(sources, caller) === undefined ? invocation.user : undefined;
  const { command } = checkResultWithoutUntrusted(sources.store, invocation);
  return listedCheckSchema.parse({ ...checkAsTaskResult(sources, invocation), command, user });
}

/**
 * The caller's tasks, or for an admin everyone's, newest first. Checks are in a list of their own, since callers expect
 * every entry of `delegations` to have an agent and to take a follow-up.
 */
export async function listDelegations(
  sources: ResultDeps,
  deps: BranchDeps,
  call: ApiCall,
  request: ListRequest,
): Promise<TaskAndBranchList> {
  const { store } = deps;
  const { state, type, limit = DEFAULT_LIMIT } = request;
  const user = listedUser(sources, call);
  const common_dir = await findGitCommonDir(deps, { ...call, config: sources.config }, request, user);
  const find = (job: Job["type"], wanted = state): Invocation[] =>
    store.listInvocations(job, { user, state: wanted, common_dir }, limit + 1);
  const showsRunningChecks = type === undefined && (state ?? "running") === "running";
  const foundChecks = type === "check" ? find("check") : showsRunningChecks ? find("check", "running") : [];
  const foundTasks = type === "check" ? [] : find("agent");

  const room = sources.config.limits.result_chars - 100;
  const findBranches = async (): Promise<Pick<TaskAndBranchList, "branches" | "warnings" | "truncated">> => {
    const batches = store.listIntegrationIds({ user, state, common_dir }, limit);
    const handles = foundTasks.slice(0, limit).map(({ handle }) => handle);
    const found = await listBranches(deps, sources, call, [...batches, ...handles]);
    const [branches, warnings] = [truncateList(found.branches, room / 2), truncateList(found.warnings, room / 10)];
    const truncated = branches.length < found.branches.length;
    return { branches, warnings: warnings.length > 0 ? warnings : undefined, truncated };
  };
  // Callers that poll leave this out, since it reads the repositories.
  const ofBranches = request.branches && type !== "check" ? await findBranches() : undefined;
  const current = (found: Invocation[]): Invocation[] =>
    found.slice(0, limit).flatMap((each) => (ofBranches ? (store.invocations.find(each.id) ?? []) : each));
  const maxChars = room - (ofBranches ? jsonLength(ofBranches) : 0);
  const checks = truncateList(
    current(foundChecks).map((invocation) => toListedCheck(sources, call, invocation)),
    foundTasks.length > 0 ? maxChars / 2 : maxChars,
  );
  const delegations = truncateList(
    current(foundTasks).map((invocation) => toListed(sources, call, invocation)),
    maxChars - jsonLength(checks),
  );
  const truncated =
    delegations.length < foundTasks.length || checks.length < foundChecks.length || ofBranches?.truncated === true;
  return { delegations, checks: checks.length > 0 ? checks : undefined, ...ofBranches, truncated };
}

/** Working tasks come first, so that a long queue cannot hide them. */
export function listActiveTasks(sources: ResultDeps, call: Caller): ActiveTasks {
  const { store } = sources;
  const running = listRunningTasks(store, listedUser(sources, call));
  const all = running.filter(({ isTask }) => isTask);
  const atWork = all.filter(({ phase }) => phase !== "queued");
  const queued = all.filter(({ phase }) => phase === "queued");
  const tasks = [...atWork, ...queued]
    .slice(0, MAX_ACTIVE_TASKS)
    .map(({ id }) => toListed(sources, call, store.invocations.get(id)));
  const checks = running
    .filter(({ isTask }) => !isTask)
    .slice(0, MAX_ACTIVE_TASKS)
    .map(({ id }) => toListedCheck(sources, call, store.invocations.get(id)));
  return { at_work: atWork.length, queued: queued.length, tasks, checks: checks.length > 0 ? checks : undefined };
}
