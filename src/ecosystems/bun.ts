import { asOptional } from "./ecosystem.js";
import { isLocked, nodeEcosystem } from "./node.js";

export const bun = nodeEcosystem("bun", {
  install: (folder) => `bun install${isLocked(folder, "bun") ? " --frozen-lockfile" : ""}`,
  test: "bun run test",
  testMembers: "bun run --filter '*' test",
  adjust: (plan) => ({
    ...plan,
    install: plan.install.map(asOptional),
    test: plan.test ?? "bun test",
    // The image has no Bun.
    packageManager: plan.packageManager ?? { name: "bun", version: "1" },
  }),
});
