import { existsSync, renameSync, rmSync } from "node:fs";
import { dirname, join } from "node:path";
import { syncDir } from "../../util/files.js";
import { readSmallGitFile } from "../fs-and-paths.js";
import { makeGitDir } from "../git/git-dir.js";
import { Git } from "../git/git-runner.js";
import { StepError } from "../step-error.js";

/** Opens a mirror for writing, and makes it if it is new. `sampleId` is any id in its object format. */
export function openMirror(gitDir: string, sampleId: string): Git {
  if (!existsSync(gitDir)) {
    const unfinished = `${gitDir}.new`;
    rmSync(unfinished, { recursive: true, force: true });
    makeGitDir(unfinished, { sampleId });
    for (const file of ["config", "HEAD"]) syncDir(join(unfinished, file));
    renameSync(unfinished, gitDir);
    syncDir(dirname(gitDir));
  }
  if (readSmallGitFile(join(gitDir, "config"))?.includes("sha256") !== (sampleId.length === 64)) {
    throw new StepError("upload_refused", "The mirror has another object format; give this repository its own key.");
  }
  return new Git({ gitDir });
}
