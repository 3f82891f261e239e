import { toAgentboxError } from "../../contract/errors.js";
import { repositoryName } from "../../contract/internal/mirror-api.js";
import {
  COMPARISON_TIMEOUT_MESSAGE,
  type ListedBranch,
  sortBranches,
  unknownBranchStateWarning,
} from "../../contract/public/branches.js";
import type { Warning } from "../../contract/public/results.js";
import type { ApiCall } from "../access/caller.js";
import type { RemoteOperations } from "../remotes/remote-operations.js";
import type { ResultDeps } from "../results/result-without-untrusted.js";
import type { LauncherClient } from "../rpc-clients.js";
import { FairSemaphore } from "../scheduler/slot-queue.js";
import { describeBranches } from "./describe-branches.js";
import { inspectBranchesInRepo, isBranchWorthInspecting } from "./inspect-branches.js";
import { type MergeStatusDeps, recordBranchMergeStatuses } from "./merge-status.js";
import {
  type BranchStatesById,
  groupByRepository,
  loadTrackedBranches,
  type TrackedBranch,
} from "./tracked-branches.js";

/** Each read is a container, and a list may span many repositories. */
const READS_AT_ONCE = 4;
/** The step keeps a shorter limit of its own, so this is for an engine that hangs. */
const READ_TIMEOUT_MS = 45_000;

export interface BranchDeps extends MergeStatusDeps {
  launcher: LauncherClient;
  remotes: RemoteOperations;
}

/** Reads one repository's facts into `facts`, and gives the warnings for what could not be learned. */
async function readRepository(
  deps: BranchDeps,
  call: ApiCall,
  group: TrackedBranch[],
  facts: BranchStatesById,
): Promise<Warning[]> {
  const { user, repository } = group[0] as TrackedBranch;
  const repo = repositoryName(repository);
  const warnings: Warning[] = [];
  // An admin's list does not fetch with other users' logins.
  if (repository.mirror && user === call.user) {
    await deps.remotes.refresh(call, repo).catch((error) => {
      const message = `${repo} could not be fetched, so its branches are compared with the last fetch. ${toAgentboxError(error).message}`;
      warnings.push({ code: "remote_not_fetched", message });
    });
  }
  const timeout = AbortSignal.timeout(READ_TIMEOUT_MS);
  try {
    const signal = AbortSignal.any([call.signal, timeout]);
    for (const [id, found] of await inspectBranchesInRepo(deps.launcher, group, signal)) facts.set(id, found);
    recordBranchMergeStatuses(deps, group, facts);
    if (group.some(({ query }) => !facts.has(query.id)))
      warnings.push(unknownBranchStateWarning(repo, COMPARISON_TIMEOUT_MESSAGE));
  } catch (error) {
    call.signal.throwIfAborted();
    const reason = timeout.aborted ? "Reading it took too long; try again." : toAgentboxError(error).message;
    warnings.push(unknownBranchStateWarning(repo, reason));
  }
  return warnings;
}

/** How the branches of these tasks and batches stand now. What it learns of merged and discarded work is logged. */
export async function listBranches(
  deps: BranchDeps,
  sources: ResultDeps,
  call: ApiCall,
  ids: string[],
): Promise<{ branches: ListedBranch[]; warnings: Warning[] }> {
  const tracked = loadTrackedBranches(deps.store, ids);
  const facts: BranchStatesById = new Map();
  const slots = new FairSemaphore(READS_AT_ONCE, () => 1);
  const warnings = await Promise.all(
    groupByRepository(tracked.filter(isBranchWorthInspecting)).map((group) =>
      slots.use(call.user, call.signal, () => readRepository(deps, call, group, facts)),
    ),
  );
  // Meanwhile gc may have removed a task.
  const kept = tracked.filter(
    ({ query: { id } }) => deps.store.conversations.find(id) ?? deps.store.integrations.find(id),
  );
  return { branches: sortBranches(describeBranches(sources, kept, facts)), warnings: warnings.flat() };
}
