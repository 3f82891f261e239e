import { createNodeEcosystem, hasLockfile, pinnedPackageManager } from "./node-common.js";
import type { RepoFolder } from "./repo-folder.js";

function install(folder: RepoFolder): string {
  const isModern =
    folder.has(".yarnrc.yml") || /^(?![01]\b)\d/.test(pinnedPackageManager(folder, "yarn")?.version ?? "");
  // With Plug'n'Play, a plain `node test.js` would find no package.
  if (isModern) return "YARN_NODE_LINKER=node-modules yarn install";
  return `yarn install --non-interactive${hasLockfile(folder, "yarn") ? " --frozen-lockfile" : ""}`;
}

export const yarnEcosystem = createNodeEcosystem("yarn", {
  install,
  test: "yarn test",
  // Yarn 1 fails on a member that has no test script.
  testMembers: "npm test --workspaces --if-present",
});
