import type { Folder } from "./folder.js";
import { isLocked, nodeEcosystem, pinnedManager } from "./node.js";

function install(folder: Folder): string {
  const isModern = folder.has(".yarnrc.yml") || /^(?![01]\b)\d/.test(pinnedManager(folder, "yarn")?.version ?? "");
  // With Plug'n'Play, a plain `node test.js` would find no package.
  if (isModern) return "YARN_NODE_LINKER=node-modules yarn install";
  return `yarn install --non-interactive${isLocked(folder, "yarn") ? " --frozen-lockfile" : ""}`;
}

export const yarn = nodeEcosystem("yarn", {
  install,
  test: "yarn test",
  // Yarn 1 fails on a member that has no test script.
  testMembers: "npm test --workspaces --if-present",
});
