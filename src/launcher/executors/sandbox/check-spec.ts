import { join } from "node:path";
import { dataDirLayout } from "../../../config/data-dir-layout.js";
import type { Config } from "../../../config/schema.js";
import { keepGoingAfterTests } from "../../../shell/keep-going-after-tests.js";
import type { CheckRunSpec } from "../../executor-interfaces.js";
import { readShippedFiles } from "../../shipped-files.js";
import { initFileMounts, REPORTS_FILE } from "./init-process.js";
import { planCheckSandbox, type SandboxPlan, type TaskSandboxInput } from "./sandbox-spec.js";

const SCRIPTS = readShippedFiles("check");
const SCRIPTS_DIR = "/.agentbox/check";
const SCRATCH_DIR = "/tmp/.agentbox-check";

/** Unless only the exit code counts, a script around the check's command saves its test reports. */
export function planCheckWithTestReports(
  config: Config,
  input: TaskSandboxInput,
  { command, tests }: Pick<CheckRunSpec, "command" | "tests">,
): SandboxPlan {
  if (!tests) return planCheckSandbox(config, input, command);
  const { report = "", keep_going: keepGoing } = tests;
  const runDir = dataDirLayout(config.data_dir).runDir(input.run);
  const env = { ...(keepGoing && { MAKEFLAGS: "k" }), ...input.env, AGENTBOX_CHECK_DIR: SCRATCH_DIR };
  const mounts = [
    ...input.mounts,
    ...initFileMounts(runDir, ["reports"]),
    { source: join(runDir, "check"), target: SCRIPTS_DIR },
  ];
  const wrapper = ["bash", `${SCRIPTS_DIR}/run-check.sh`, REPORTS_FILE, report];
  const plan = planCheckSandbox(
    config,
    { ...input, env, mounts },
    keepGoing ? keepGoingAfterTests(command) : command,
    wrapper,
  );
  const scripts = Object.entries(SCRIPTS).map(([name, text]) => [`check/${name}`, text]);
  return { ...plan, files: { ...plan.files, ...Object.fromEntries(scripts) } };
}
