import { repositoryName, uploadMirrorId } from "../../contract/internal/mirror-api.js";
import type { CurrentBranchState, ListedBranch } from "../../contract/public/branches.js";
import type { CheckoutBranchQueries } from "../../contract/public/upload-api.js";
import { groupBy } from "../../util/group-by.js";
import type { ResultDeps } from "../results/result-without-untrusted.js";
import type { Store } from "../store/store.js";
import { describeBranches } from "./describe-branches.js";
import { type MergeStatusDeps, recordBranchMergeStatuses } from "./merge-status.js";
import {
  groupByRepository,
  isInUploadedRepository,
  loadTrackedBranches,
  type TrackedBranch,
  withIntegratedBranches,
} from "./tracked-branches.js";

// An uploading client's own repository decides, so the client answers the queries that a helper answers on the host.

function trackUploaded(store: Store, user: string, ids: string[]): TrackedBranch[] {
  return loadTrackedBranches(store, ids).filter((each) => each.user === user && isInUploadedRepository(each));
}

/** The queries about these tasks and batches, for each checkout that they began in. */
export function listBranchQueries(store: Store, user: string, ids: string[]): CheckoutBranchQueries[] {
  return groupByRepository(trackUploaded(store, user, ids))
    .flatMap((group) => [...groupBy(group, ({ repository }) => repositoryName(repository))])
    .map(([repo, branches]) => ({
      repo,
      repository: branches[0]?.repository.mirror?.id.slice(uploadMirrorId("").length) ?? "",
      queries: withIntegratedBranches(branches).map(({ query }) => query),
    }));
}

export function recordClientBranchReport(
  deps: MergeStatusDeps,
  sources: ResultDeps,
  user: string,
  reported: CurrentBranchState[],
): ListedBranch[] {
  const facts = new Map(reported.map((each) => [each.id, each]));
  const branches = trackUploaded(deps.store, user, [...facts.keys()]);
  recordBranchMergeStatuses(deps, branches, facts);
  return describeBranches(sources, branches, facts);
}
