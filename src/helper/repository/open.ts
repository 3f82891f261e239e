import { statSync } from "node:fs";
import { refusal, type StepError } from "../errors.js";
import { Git } from "../git/git.js";
import type { RepositoryRequest, RepositoryWriteRequest } from "../step-types.js";
import { type Location, locate } from "./locate.js";

function replaced(): StepError {
  return refusal("The repository has been moved or replaced since the task began; put it back, or start a new task.");
}

/**
 * Git in the user's repository, for commands that read neither the index nor files. The work tree is a stand-in,
 * since `core.worktree` may name a folder that is not mounted.
 */
export function gitIn(gitDir: string, tmp: string): Git {
  return new Git({ gitDir, workTree: tmp });
}

/**
 * Checks a repository that an earlier call found, as it is now. It goes by the common dir, which outlives a
 * linked worktree that was removed meanwhile.
 */
export function reopen({ roots, repository }: RepositoryRequest): Location {
  const found = locate(roots, repository.common_dir);
  if (found.common_dir !== repository.common_dir) throw replaced();
  return found;
}

/** The repository to read, and the same one through its writable mount. */
export function reopenToWrite(request: RepositoryWriteRequest, tmp: string): { reader: Git; writer: Git } {
  const { common_dir, alternates } = reopen(request);
  // The engine follows symlinks in a mount's source, so it may have mounted something else than was checked.
  const [checked, mounted] = [statSync(common_dir, { bigint: true }), statSync(request.writable, { bigint: true })];
  if (checked.dev !== mounted.dev || checked.ino !== mounted.ino) throw replaced();
  const config = {
    "core.fsync": "loose-object,reference",
    "core.filesRefLockTimeout": "1000",
    "core.packedRefsTimeout": "5000",
    "reftable.lockTimeout": "5000",
  };
  return { reader: gitIn(common_dir, tmp), writer: gitIn(request.writable, tmp).with({ alternates, config }) };
}
