import { readFileSync } from "node:fs";
import { fileURLToPath } from "node:url";
import { defaultExclude, defineConfig } from "vitest/config";
import { BaseSequencer } from "vitest/node";

const DIST = fileURLToPath(new URL("dist/", import.meta.url));
/**
 * Node itself loads the built code, also where a test imports from src/. Vite would compile all of it again, and keep
 * a second copy of each module. The dashboard is built only as a bundle.
 */
const BUILT_CODE = {
  alias: [{ find: /^(\.\.\/)+src\/(?!dashboard\/)/, replacement: DIST }],
  server: { deps: { external: [/\/dist\/.*\.js$/] } },
};
/** V8's defaults suit a process that runs for days. In a worker they cost a fifth more CPU time. */
const SHORT_RUN_FLAGS = [
  "--always-sparkplug",
  "--no-lazy-feedback-allocation",
  "--no-flush-bytecode",
  "--single-threaded-gc",
  "--min-semi-space-size=32",
  "--max-semi-space-size=32",
  "--initial-old-space-size=512",
  // Optimises only what is very hot. Later versions lack this flag, and have a quicker compiler for the rest.
  ...(process.version.startsWith("v20.") ? ["--interrupt-budget=700000"] : []),
];
const ENGINE = { ...BUILT_CODE, testTimeout: 120_000, hookTimeout: 120_000 };
/** Runs last and alone: npm's installs and builds take three to four times as long beside other tests' containers. */
const PACKAGING = "test/engine/packaging.test.ts";
/** With these and the packaging test, CI would take over 30 minutes on two cores. `npm run test:slow` runs them. */
const SLOW = [
  "backup",
  "browsers",
  "chaos",
  "compose",
  "disk-recovery",
  "gpu-scheduling",
  "image-registry",
  "kubernetes-doctor",
  "kubernetes-executor",
  "kubernetes-tasks",
  "kubernetes-troubles",
  "llama-cpp",
  "ollama",
  "pinned-versions",
  "planner-http",
  "private-registries",
  "prometheus",
  "providers",
  "small-windows",
  "toolchains",
].map((name) => `test/engine/${name}.test.ts`);

/** Files that take long for their size. Until it has timed them, Vitest goes by size and would start them last. */
const LONG_FILE =
  /\/(engine\/(agents|chaos|matrix|providers|small-windows|up)|random-plans|scheduler-property|stand-in-conversations)\.test\.ts$/;
/** A fork costs more the larger the process is, and a worker of the unit tests grows with each file. */
const STARTS_PROCESSES = /node:child_process|support\/(spawn-cli|init-cli|repos|surface)\.js/;
/** It mostly waits, so beside the other files that do, it would leave a core idle. */
const WAITING_FILE = "/unit/lifecycle/outages.test.ts";

function rankOf({ project, moduleId }) {
  if (moduleId.endsWith(WAITING_FILE)) return 0;
  if (project.name === "unit" && STARTS_PROCESSES.test(readFileSync(moduleId, "utf8"))) return 0;
  return LONG_FILE.test(moduleId) ? 1 : 2;
}

class CostlyFilesFirst extends BaseSequencer {
  async sort(files) {
    const ranks = new Map(files.map((file) => [file, rankOf(file)]));
    // Each project's files stay together, or a worker could not be used again.
    const compare = (a, b) => a.project.name.localeCompare(b.project.name) || ranks.get(a) - ranks.get(b);
    return (await super.sort(files)).sort(compare);
  }
}

export default defineConfig({
  test: {
    sequence: { sequencer: CostlyFilesFirst },
    projects: [
      {
        test: {
          ...BUILT_CODE,
          name: "unit",
          include: ["test/unit/**/*.test.ts"],
          testTimeout: 30_000,
          // Starting a process and loading the source for each file takes as long as the tests do.
          isolate: false,
          execArgv: SHORT_RUN_FLAGS,
          experimental: { fsModuleCache: true },
          // No test needs the host's certificate authorities, and each gateway and process would parse them all.
          env: { SSL_CERT_FILE: "", NODE_EXTRA_CA_CERTS: "" },
          setupFiles: ["test/support/restore-globals.ts"],
        },
      },
      // The helper's steps with real git on disk. They need no Docker, but start thousands of processes.
      { test: { ...BUILT_CODE, name: "git", include: ["test/git/**/*.test.ts"], testTimeout: 30_000 } },
      // Random histories on the in-memory executor. The test starts a process for each core.
      { test: { name: "histories", include: ["test/histories/**/*.test.ts"], testTimeout: 600_000 } },
      {
        test: {
          name: "engine",
          include: ["test/engine/**/*.test.ts"],
          exclude: [...defaultExclude, ...SLOW, PACKAGING],
          ...ENGINE,
        },
      },
      { test: { name: "slow", include: SLOW, ...ENGINE } },
      { test: { name: "packaging", include: [PACKAGING], sequence: { groupOrder: 1 }, ...ENGINE } },
    ],
    // Several files fill a small disk, and cannot share the one that a user who is not root provides.
    maxWorkers: process.env.AGENTBOX_TEST_DISK ? 1 : 3,
  },
});
