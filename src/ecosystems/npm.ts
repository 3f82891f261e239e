import { isLocked, nodeEcosystem } from "./node.js";

export const npm = nodeEcosystem("npm", {
  install: (folder) => (isLocked(folder, "npm") ? "npm ci" : "npm install"),
  test: "npm test",
  testMembers: "npm test --workspaces --if-present",
});
