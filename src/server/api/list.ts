import { resolve } from "node:path";
import type { ListRequest } from "../../contract/requests.js";
import { type DelegationList, listedDelegationSchema } from "../../contract/results.js";
import { fitList } from "../results/fit.js";
import { summarise } from "../results/summary.js";
import type { Call } from "./call.js";

const DEFAULT_LIMIT = 50;

/** The repository that a path lies in. One that is gone is still known by the folder where its tasks began. */
async function commonDirOf({ launcher, store, user }: Call, path: string): Promise<string> {
  const [known] = store.invocations.select("user = ? AND work_tree = ? LIMIT 1", user, resolve(path));
  return (known ?? (await launcher("resolve_repo", { user, path, ref: "HEAD" }))).repository.common_dir;
}

/** The caller's delegations, newest first. */
export async function listDelegations(call: Call, request: ListRequest): Promise<DelegationList> {
  const { repo_path, state, limit = DEFAULT_LIMIT } = request;
  const filters = Object.entries({
    user: call.user,
    job_type: "agent",
    state,
    common_dir: repo_path && (await commonDirOf(call, repo_path)),
  }).filter((entry): entry is [string, string] => entry[1] !== undefined);
  const clause = `${filters.map(([column]) => `${column} = ?`).join(" AND ")} ORDER BY created_at DESC LIMIT ?`;
  const found = call.store.invocations.select(clause, ...filters.map(([, value]) => value), limit + 1);
  const listed = found.slice(0, limit).map((invocation) => listedDelegationSchema.parse(summarise(call, invocation)));
  const delegations = fitList(listed, call.config.limits.result_chars - 100);
  return { delegations, truncated: delegations.length < found.length };
}
