import { asOptionalStep } from "./ecosystem.js";
import { createNodeEcosystem, hasLockfile } from "./node-common.js";

export const bunEcosystem = createNodeEcosystem("bun", {
  install: (folder) => `bun install${hasLockfile(folder, "bun") ? " --frozen-lockfile" : ""}`,
  test: "bun run test",
  testMembers: "bun run --filter '*' test",
  adjust: (setup) => ({
    ...setup,
    install: setup.install.map(asOptionalStep),
    test: setup.test ?? "bun test",
    // The image has no Bun.
    packageManager: setup.packageManager ?? { name: "bun", version: "1" },
  }),
});
