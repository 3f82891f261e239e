import { chmodSync, mkdirSync, writeFileSync } from "node:fs";
import { dirname } from "node:path";
import type { StepFunction } from "../step-types.js";
import { removeRecursively, runProcess, tryRunProcess } from "../subprocess.js";
import { checkOutWorkspace } from "../workspace/checkout.js";
import { runDirPaths } from "../workspace/run-dir.js";
import { linkSetupFiles } from "./link-setup-files.js";
import { VOLUME_PATHS } from "./pod-paths.js";
import { verifyNetworkIsolation } from "./verify-network-isolation.js";

const RESERVE_SIZE = "128MiB";

/** Writes in place, since a container may have the file mounted. */
export function writeFiles(files: Record<string, string>): void {
  for (const [path, text] of Object.entries(files)) {
    mkdirSync(dirname(path), { recursive: true });
    writeFileSync(path, text);
  }
}

/** Makes all that the pod's containers mount. No sandbox has had the volume yet, so a repeat starts over. */
export const preparePod: StepFunction<"prepare-pod"> = async ({ probe, checkout, files, folders }, tmp) => {
  await verifyNetworkIsolation(probe);
  await tryRunProcess(["chmod", "-R", "u+rwX", VOLUME_PATHS.run]);
  await removeRecursively(VOLUME_PATHS.run, VOLUME_PATHS.start);
  for (const [path, mode] of Object.entries({ ...folders, [VOLUME_PATHS.run]: 0o755 })) {
    mkdirSync(path, { recursive: true });
    // This also clears the setgid bit that a volume's folders pass on.
    chmodSync(path, mode);
  }
  writeFiles(files);
  if (checkout) await checkOutWorkspace(checkout, tmp);
  if (checkout?.setupDir === VOLUME_PATHS.setup) {
    const shared = linkSetupFiles(runDirPaths(VOLUME_PATHS.setup).workspace, runDirPaths(VOLUME_PATHS.run).workspace);
    writeFileSync(VOLUME_PATHS.sharedFolders, JSON.stringify(shared));
  }
  // Not every file system can do this.
  await tryRunProcess(["fallocate", "--length", RESERVE_SIZE, VOLUME_PATHS.reserve]);
  writeFileSync(VOLUME_PATHS.prepared, "\n");
  // After a power cut, a file that was never written out would be collected as the agent's change.
  await runProcess(["sync", "--file-system", VOLUME_PATHS.root]);
  return {};
};
