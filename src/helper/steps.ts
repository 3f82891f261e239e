import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { saveEnvironment, weigh } from "./environment.js";
import { diskFull, hasErrno, StepError } from "./errors.js";
import { empty, handBack } from "./ownership.js";
import { checkPythonEnv } from "./python-env.js";
import { capture } from "./repository/capture.js";
import { deleteBranch } from "./repository/delete-branch.js";
import { deliver } from "./repository/deliver.js";
import { findConflicts } from "./repository/find-conflicts.js";
import { findMerged } from "./repository/merged.js";
import { resolveRepo } from "./repository/resolve.js";
import { snapshot } from "./repository/snapshot.js";
import type { StepName, StepRequest, StepResponse, StepResult } from "./step-types.js";
import { checkout } from "./workspace/checkout.js";
import { collect } from "./workspace/collect.js";
import { edited } from "./workspace/edited.js";
import { measure } from "./workspace/measure.js";

const MAX_DETAIL_CHARS = 2000;

interface Step<S extends StepName> {
  /** Safe to repeat, also after being killed half-way. `tmp` is an empty folder of its own. */
  run(request: StepRequest<S>, tmp: string): Promise<StepResult<S>>;
  /** What to say of a failure that the step does not explain itself. */
  failure: string;
}

const STEPS: { [S in StepName]: Step<S> } = {
  resolve: { run: resolveRepo, failure: "Git could not read the repository; check it with git fsck." },
  snapshot: {
    run: snapshot,
    failure: "Git could not copy the commit; check that the repository still has it and all its folders.",
  },
  capture: { run: capture, failure: "Git could not read the uncommitted changes; commit them, or try again." },
  checkout: {
    run: checkout,
    failure: "Git could not check the commit out; it may hold a path that git or the file system refuses.",
  },
  collect: { run: collect, failure: "Git could not commit the workspace's files; the launcher's log has its words." },
  measure: { run: measure, failure: "The workspace could not be measured; the launcher's log says why." },
  deliver: {
    run: deliver,
    failure: "Git could not add the branch to the repository; check that its owner can write all of its git folder.",
  },
  "find-conflicts": {
    run: findConflicts,
    failure: "Git could not compare the branches; check the repository with git fsck.",
  },
  "find-merged": {
    run: findMerged,
    failure: "Git could not compare the branches; check the repository with git fsck.",
  },
  edited: { run: edited, failure: "The kept workspace could not be read; the launcher's log says why." },
  "delete-branch": {
    run: deleteBranch,
    failure: "Git could not delete the branch; check that no other git command is using it, and try again.",
  },
  "python-env": { run: checkPythonEnv, failure: "python_env could not be checked; the launcher's log says why." },
  "hand-back": { run: handBack, failure: "The workspace could not be handed over; the launcher's log says why." },
  "save-environment": {
    run: saveEnvironment,
    failure: "The installed dependencies could not be cached; the launcher's log says why.",
  },
  weigh: { run: weigh, failure: "The dependency folders could not be measured; the launcher's log says why." },
  empty: { run: empty, failure: "The task's files could not be removed; the launcher's log says why." },
};

function explain(error: unknown, failure: string): StepError {
  if (error instanceof StepError) return error;
  return hasErrno(error, "ENOSPC", "EDQUOT") ? diskFull(error) : new StepError("repository", failure, { cause: error });
}

export async function answer<S extends StepName>(name: S, request: StepRequest<S>): Promise<StepResponse> {
  const step: Step<S> = STEPS[name];
  const tmp = mkdtempSync(join(tmpdir(), "step-"));
  try {
    return { result: await step.run(request, tmp) };
  } catch (error) {
    const { message, code, cause } = explain(error, step.failure);
    return { error: message, code, detail: cause ? String(cause).slice(0, MAX_DETAIL_CHARS) : undefined };
  } finally {
    rmSync(tmp, { recursive: true, force: true });
  }
}
