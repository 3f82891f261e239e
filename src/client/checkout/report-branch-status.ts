import { hasCode } from "../../contract/errors.js";
import {
  COMPARISON_TIMEOUT_MESSAGE,
  type CurrentBranchState,
  handleOrBatchIdOf,
  type ListedBranch,
  sortBranches,
  type TaskAndBranchList,
  unknownBranchStateWarning,
} from "../../contract/public/branches.js";
import type { ListRequest } from "../../contract/public/requests.js";
import type { Warning } from "../../contract/public/results.js";
import type { CheckoutBranchQueries } from "../../contract/public/upload-api.js";
import { readBranches } from "../../helper/repository/choose-branch.js";
import { readDeliveredBranchStates } from "../../helper/repository/inspect-branches.js";
import { findTaskCheckout } from "./fetch-task.js";
import { openGitForBranches, pickTaskBranches } from "./local-branches.js";
import { type Checkout, checkoutRefusedError, withTempFolder } from "./open-checkout.js";
import { localRepoPathOf, withRepositoryKey } from "./upload-for-requests.js";
import { toClientError, type UploadModeContext } from "./upload-mode-context.js";

/** A branch may have got another name here than it has on the host. */
async function readLocalFacts(
  checkout: Checkout,
  queries: CheckoutBranchQueries["queries"],
): Promise<CurrentBranchState[]> {
  const { tips } = await readBranches(openGitForBranches(checkout));
  const local = queries.map((query) => ({
    ...query,
    branch: pickTaskBranches(tips, query.id)[0]?.branch ?? query.branch,
  }));
  return withTempFolder((tmp) => readDeliveredBranchStates(checkout, local, tmp));
}

async function report(call: UploadModeContext, branches: CurrentBranchState[]): Promise<ListedBranch[]> {
  return (await call.connection.call("report_branches", { branches })).branches;
}

async function listQueries({ connection }: UploadModeContext, ids: string[]): Promise<CheckoutBranchQueries[]> {
  try {
    return (await connection.call("list_branch_queries", { ids })).checkouts;
  } catch (error) {
    // An admin who is no user has no uploads.
    if (hasCode(error, "forbidden")) return [];
    throw error;
  }
}

/** `list_delegations`, in which this machine's repositories say what has become of the branches that were fetched. */
export async function listTasksWithLocalStatus(
  call: UploadModeContext,
  request: ListRequest,
): Promise<TaskAndBranchList> {
  const list = await call.run("list_delegations", await withRepositoryKey(request));
  if (!list.branches?.length) return list;
  const named = localRepoPathOf(request);
  const warnings: Warning[] = [...(list.warnings ?? [])];
  const reported = new Map<string, ListedBranch>();
  for (const { repo, repository, queries } of await listQueries(call, list.branches.map(handleOrBatchIdOf))) {
    try {
      const task = { repo, repository, bases: queries.map(({ base }) => base) };
      const checkout = await findTaskCheckout(task, named ? [named] : [repo, call.folder]);
      if (!checkout)
        throw checkoutRefusedError("It is not on this machine; run this in a clone of it, or give repo_path (--repo).");
      const facts = await readLocalFacts(checkout, queries);
      for (const branch of await report(call, facts)) reported.set(handleOrBatchIdOf(branch), branch);
      if (facts.length < queries.length) warnings.push(unknownBranchStateWarning(repo, COMPARISON_TIMEOUT_MESSAGE));
    } catch (error) {
      // A repository that is gone is worth no warning once all its branches have been cleaned up.
      const ids = new Set(queries.map(({ id }) => id));
      if (list.branches.some((branch) => ids.has(handleOrBatchIdOf(branch)) && !branch.gone))
        warnings.push(unknownBranchStateWarning(repo, toClientError(error).message));
    }
  }
  const branches = sortBranches(list.branches.map((branch) => reported.get(handleOrBatchIdOf(branch)) ?? branch));
  return { ...list, branches, warnings: warnings.length > 0 ? warnings : undefined };
}

/** Tells the host how a task's branch stands in this checkout. With `deleted`, the branch was there until just now. */
export async function reportTaskBranchStatus(
  call: UploadModeContext,
  checkout: Checkout,
  handle: string,
  deleted?: string,
): Promise<ListedBranch | undefined> {
  const [uploaded] = await listQueries(call, [handle]);
  if (!uploaded) return undefined;
  const queries = uploaded.queries.map((query) =>
    query.id === handle ? { ...query, commit: deleted ?? query.commit } : query,
  );
  return (await report(call, await readLocalFacts(checkout, queries))).find((branch) => branch.handle === handle);
}
