import semver from "semver";
import { asOptional, type Plan } from "./ecosystem.js";
import { type Folder, textAt } from "./folder.js";
import { isLocked, nodeEcosystem } from "./node.js";
import { pinned } from "./versions.js";

/** The image's pnpm does not read older lockfiles. By the lockfile's major version. */
const MAJOR_FOR_LOCKFILE: Record<string, string> = { 5: "7", 6: "8" };

function adjust(plan: Plan, folder: Folder): Plan {
  const lockfile = /^lockfileVersion: ['"]?(\d+)/m.exec(folder.text("pnpm-lock.yaml") ?? "")?.[1];
  const older = MAJOR_FOR_LOCKFILE[lockfile ?? ""];
  const packageManager = plan.packageManager ?? (older ? { name: "pnpm", version: older } : undefined);
  // pnpm 11 does not run on the image's Node.js.
  const needsNewerNode =
    (semver.minVersion(packageManager?.version ?? "0")?.major ?? 0) >= 11 && plan.toolchains[0]?.versions.length === 0;
  const asked = { asked: "22", source: `pnpm ${packageManager?.version}` };
  // Only `packageManager` is a pin that pnpm would follow by itself.
  const isUsual = !packageManager || textAt(folder.json("package.json"), "packageManager")?.startsWith("pnpm@");
  const install = isUsual ? plan.install : plan.install.map(asOptional);
  return { ...plan, install, packageManager, ...(needsNewerNode && { toolchains: [pinned("node", asked)] }) };
}

export const pnpm = nodeEcosystem("pnpm", {
  install: (folder) => `pnpm install --${isLocked(folder, "pnpm") ? "" : "no-"}frozen-lockfile`,
  test: "pnpm test",
  testMembers: "pnpm --recursive test",
  adjust,
});
