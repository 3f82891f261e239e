import { asOptionalStep, type DetectedProjectSetup } from "./ecosystem.js";
import { createNodeEcosystem, hasLockfile } from "./node-common.js";
import { type RepoFolder, textAtPath } from "./repo-folder.js";

/** The image's pnpm does not read older lockfiles. By the lockfile's major version. */
const MAJOR_FOR_LOCKFILE: Record<string, string> = { 5: "7", 6: "8" };

function adjust(setup: DetectedProjectSetup, folder: RepoFolder): DetectedProjectSetup {
  const lockfile = /^lockfileVersion: ['"]?(\d+)/m.exec(folder.text("pnpm-lock.yaml") ?? "")?.[1];
  const older = MAJOR_FOR_LOCKFILE[lockfile ?? ""];
  const packageManager = setup.packageManager ?? (older ? { name: "pnpm", version: older } : undefined);
  // Only `packageManager` is a pin that pnpm would follow by itself.
  const isUsual = !packageManager || textAtPath(folder.json("package.json"), "packageManager")?.startsWith("pnpm@");
  const install = isUsual ? setup.install : setup.install.map(asOptionalStep);
  return { ...setup, install, packageManager };
}

export const pnpmEcosystem = createNodeEcosystem("pnpm", {
  install: (folder) => `pnpm install --${hasLockfile(folder, "pnpm") ? "" : "no-"}frozen-lockfile`,
  test: "pnpm test",
  testMembers: "pnpm --recursive test",
  adjust,
});
