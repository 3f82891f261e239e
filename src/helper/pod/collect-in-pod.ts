import { existsSync, mkdirSync, readFileSync, rmSync, statSync } from "node:fs";
import { join } from "node:path";
import type { StepFunction } from "../step-types.js";
import { collectWorkspaceChanges } from "../workspace/collect-changes.js";
import { runDirPaths } from "../workspace/run-dir.js";
import { unlinkUnchangedSetupFiles } from "./link-setup-files.js";
import { VOLUME_PATHS } from "./pod-paths.js";

export const collectInPod: StepFunction<"collect-pod"> = (request, tmp) => {
  rmSync(VOLUME_PATHS.reserve, { force: true });
  mkdirSync(join(request.store.results, "pack"), { recursive: true });
  if (request.setupDir && existsSync(VOLUME_PATHS.sharedFolders)) {
    unlinkUnchangedSetupFiles({
      setup: runDirPaths(request.setupDir).workspace,
      workspace: runDirPaths(request.runDir).workspace,
      sharedFolders: new Set(JSON.parse(readFileSync(VOLUME_PATHS.sharedFolders, "utf8"))),
      linkedAtMs: statSync(VOLUME_PATHS.prepared).mtimeMs,
    });
  }
  return collectWorkspaceChanges(request, tmp);
};
