import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { hasErrnoCode } from "../util/errors.js";
import { checkPythonEnv } from "./check-python-env.js";
import { addHiddenTests } from "./evaluation/add-hidden-tests.js";
import { readHistory } from "./evaluation/read-history.js";
import { resolveEvaluationTasks } from "./evaluation/resolve-tasks.js";
import { commitMergeForFollowUp, mergeContributions } from "./merging/merge-contributions.js";
import { readBranchContributions } from "./merging/read-branch-contributions.js";
import { receivePack, repackMirror } from "./mirror/receive-pack.js";
import { sendPack } from "./mirror/send-pack.js";
import { collectInPod } from "./pod/collect-in-pod.js";
import { preparePod } from "./pod/prepare-pod.js";
import { startSandbox } from "./pod/start-sandbox.js";
import { verifyNetworkIsolation } from "./pod/verify-network-isolation.js";
import { fetchCommits, fetchRemote } from "./remote/fetch-remote.js";
import { findSubmodules } from "./remote/find-submodules.js";
import { pushRemote } from "./remote/push-remote.js";
import { deleteBranch, findMergedBranches } from "./repository/branch-cleanup.js";
import { deliverBranch } from "./repository/deliver-branch.js";
import { findCiChanges } from "./repository/find-ci-changes.js";
import { findMovedRepository } from "./repository/find-moved-repository.js";
import { inspectBranches } from "./repository/inspect-branches.js";
import { resolveRepository } from "./repository/resolve-repository.js";
import { snapshotCommit } from "./repository/snapshot-commit.js";
import { findConflictingCommits } from "./repository/trial-merge.js";
import { captureUncommittedChanges } from "./repository/uncommitted-changes.js";
import { saveEnvironment } from "./save-environment.js";
import { diskFullStepError, StepError } from "./step-error.js";
import type { StepFunction, StepName, StepRequest, StepResponse } from "./step-types.js";
import { giveWorkspaceToUser, removeFolderContents } from "./steps-as-root.js";
import { checkOutWorkspace } from "./workspace/checkout.js";
import { collectWorkspaceChanges } from "./workspace/collect-changes.js";
import { measureFolderBytes, measureWorkspaceGrowth } from "./workspace/disk-usage.js";
import { checkEditedSince } from "./workspace/edited-since.js";

const MAX_DETAIL_CHARS = 2000;
const CHECKOUT_FAILURE = "Git could not check the commit out; it may hold a path that git or the file system refuses.";
const COLLECT_FAILURE = "Git could not commit the workspace's files; the launcher's log says why.";
const HISTORY_FAILURE = "Git could not read the history; check the repository with git fsck.";
const MERGE_FAILURE =
  "Git could not merge the work; check that the repository's owner can write all of its git folder.";

/** `failure` is the message for an error that is not a `StepError`. */
const STEPS: { [S in StepName]: { run: StepFunction<S>; failure: string } } = {
  resolve: { run: resolveRepository, failure: "Git could not read the repository; check it with git fsck." },
  "find-moved": { run: findMovedRepository, failure: "repos_root could not be searched; the launcher's log says why." },
  snapshot: {
    run: snapshotCommit,
    failure: "Git could not copy the commit; check that the repository still has it and all its folders.",
  },
  capture: {
    run: captureUncommittedChanges,
    failure: "Git could not read the uncommitted changes; commit them, or try again.",
  },
  checkout: { run: checkOutWorkspace, failure: CHECKOUT_FAILURE },
  collect: { run: collectWorkspaceChanges, failure: COLLECT_FAILURE },
  measure: {
    run: measureWorkspaceGrowth,
    failure: "The workspace could not be measured; the launcher's log says why.",
  },
  deliver: {
    run: deliverBranch,
    failure: "Git could not add the branch to the repository; check that its owner can write all of its git folder.",
  },
  "find-conflicts": {
    run: findConflictingCommits,
    failure: "Git could not compare the branches; check the repository with git fsck.",
  },
  "find-ci-changes": {
    run: findCiChanges,
    failure: "Git could not list the branch's changes; the launcher's log says why.",
  },
  "read-branches": {
    run: readBranchContributions,
    failure: "Git could not read the branches; check the repository with git fsck.",
  },
  merge: { run: mergeContributions, failure: MERGE_FAILURE },
  "start-merge": { run: commitMergeForFollowUp, failure: MERGE_FAILURE },
  "read-history": { run: readHistory, failure: HISTORY_FAILURE },
  "resolve-tasks": { run: resolveEvaluationTasks, failure: HISTORY_FAILURE },
  "add-hidden-tests": {
    run: addHiddenTests,
    failure: "Git could not add the hidden tests; check that the repository still has their commit.",
  },
  "find-merged": {
    run: findMergedBranches,
    failure: "Git could not compare the branches; check the repository with git fsck.",
  },
  "inspect-branches": {
    run: inspectBranches,
    failure: "Git could not compare the branches; check the repository with git fsck.",
  },
  edited: { run: checkEditedSince, failure: "The kept workspace could not be read; the launcher's log says why." },
  "delete-branch": {
    run: deleteBranch,
    failure: "Git could not delete the branch; check that no other git command is using it, and try again.",
  },
  "receive-pack": { run: receivePack, failure: "Git could not add the upload; the launcher's log says why." },
  "send-pack": { run: sendPack, failure: "Git could not pack the task's commits; the launcher's log says why." },
  repack: { run: repackMirror, failure: "Git could not repack the mirror; the launcher's log says why." },
  "fetch-remote": { run: fetchRemote, failure: "Git could not fetch from the remote; the launcher's log says why." },
  "fetch-commits": { run: fetchCommits, failure: "Git could not fetch a commit; the launcher's log says why." },
  "find-submodules": {
    run: findSubmodules,
    failure: "Git could not list the submodules; the launcher's log says why.",
  },
  "push-remote": { run: pushRemote, failure: "Git could not push the branch; the launcher's log says why." },
  "python-env": { run: checkPythonEnv, failure: "python_env could not be checked; the launcher's log says why." },
  "hand-back": {
    run: giveWorkspaceToUser,
    failure: "The workspace could not be handed over; the launcher's log says why.",
  },
  "save-environment": {
    run: saveEnvironment,
    failure: "The installed dependencies could not be cached; the launcher's log says why.",
  },
  "probe-network": {
    run: verifyNetworkIsolation,
    failure: "The pod's network could not be tested; the launcher's log says why.",
  },
  "prepare-pod": { run: preparePod, failure: CHECKOUT_FAILURE },
  "start-sandbox": { run: startSandbox, failure: "The sandbox could not be started; the launcher's log says why." },
  "collect-pod": { run: collectInPod, failure: COLLECT_FAILURE },
  weigh: {
    run: async ({ dir }) => ({ bytes: await measureFolderBytes(dir) }),
    failure: "The dependency folders could not be measured; the launcher's log says why.",
  },
  empty: { run: removeFolderContents, failure: "The task's files could not be removed; the launcher's log says why." },
};

function toStepError(error: unknown, failure: string): StepError {
  if (error instanceof StepError) return error;
  return hasErrnoCode(error, "ENOSPC", "EDQUOT")
    ? diskFullStepError(error)
    : new StepError("repository", failure, { cause: error });
}

/** Runs one step in a temporary folder of its own, and turns any error into a response. */
export async function runStep<S extends StepName>(name: S, request: StepRequest<S>): Promise<StepResponse> {
  const step = STEPS[name];
  const tmp = mkdtempSync(join(tmpdir(), "step-"));
  try {
    return { result: await step.run(request, tmp) };
  } catch (error) {
    const { message, code, cause } = toStepError(error, step.failure);
    return { error: message, code, detail: cause ? String(cause).slice(0, MAX_DETAIL_CHARS) : undefined };
  } finally {
    rmSync(tmp, { recursive: true, force: true });
  }
}
