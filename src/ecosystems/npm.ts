import { createNodeEcosystem, hasLockfile } from "./node-common.js";

export const npmEcosystem = createNodeEcosystem("npm", {
  install: (folder) => (hasLockfile(folder, "npm") ? "npm ci" : "npm install"),
  test: "npm test",
  testMembers: "npm test --workspaces --if-present",
});
