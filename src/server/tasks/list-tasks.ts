import { resolve } from "node:path";
import type { ListRequest } from "../../contract/public/requests.js";
import { type DelegationList, listedDelegationSchema } from "../../contract/public/results.js";
import { ADMIN_WITHOUT_USER } from "../access/caller.js";
import { summariseTask } from "../results/task-summary.js";
import { truncateList } from "../results/truncate.js";
import type { Call } from "./call.js";

const DEFAULT_LIMIT = 50;

/** The repository that a path lies in. One that is gone is still known by the folder where its tasks began. */
async function findCommonDir(call: Call, path: string, everyone: boolean): Promise<string> {
  const { launcher, store, user } = call;
  const [known] = everyone
    ? store.invocations.select("work_tree = ? LIMIT 1", resolve(path))
    : store.invocations.select("user = ? AND work_tree = ? LIMIT 1", user, resolve(path));
  if (known) return known.repository.common_dir;
  if (user === ADMIN_WITHOUT_USER) return path;
  return (await launcher("resolve_repo", { user, path, ref: "HEAD" })).repository.common_dir;
}

/** The caller's delegations, or for an admin everyone's, newest first. */
export async function listDelegations(call: Call, request: ListRequest): Promise<DelegationList> {
  const { repo_path, state, limit = DEFAULT_LIMIT } = request;
  const everyone = call.admin && call.config.users !== undefined;
  const filters = Object.entries({
    user: everyone ? undefined : call.user,
    job_type: "agent",
    state,
    common_dir: repo_path && (await findCommonDir(call, repo_path, everyone)),
  }).filter((entry): entry is [string, string] => entry[1] !== undefined);
  const clause = `${filters.map(([column]) => `${column} = ?`).join(" AND ")} ORDER BY created_at DESC LIMIT ?`;
  const found = call.store.invocations.select(clause, ...filters.map(([, value]) => value), limit + 1);
  const listed = found.slice(0, limit).map((invocation) =>
    listedDelegationSchema.parse({
      ...summariseTask(call, invocation),
      user: everyone ? invocation.user : undefined,
    }),
  );
  const delegations = truncateList(listed, call.config.limits.result_chars - 100);
  return { delegations, truncated: delegations.length < found.length };
}
