import type { OnboardRequest, OnboardResult } from "../../contract/public/onboard-api.js";
import { UNTRUSTED_NOTICE } from "../../contract/public/results.js";
import type { FoundProject } from "../../ecosystems/find-projects.js";
import { KIB, MIB } from "../../util/units.js";
import { findCauses } from "../projects/causes.js";
import { toolchainUses } from "../projects/project-warnings.js";
import { checkResultOf } from "../results/check-result.js";
import { readSlice } from "../results/file-slices.js";
import { phaseMs, toSeconds } from "../results/timings.js";
import type { Run } from "../store/records.js";
import type { Call } from "./call.js";
import { checkJob } from "./jobs.js";
import { resolveBase } from "./start.js";
import { waitForEnd } from "./wait.js";

const SEARCHED_OUTPUT_BYTES = MIB;
const SHOWN_SETUP_CHARS = 8 * KIB;

function describe({ folder, ecosystem, install, test }: FoundProject): OnboardResult["projects"][number] {
  const commands = install.map(({ command }) => (install.length > 1 ? `(${command})` : command));
  return { folder, ecosystem: ecosystem.name, install: commands.join(" && "), test };
}

/** An ordinary check of HEAD, whose set-up is tried again if it failed before, and whose failure is explained. */
export async function onboard(call: Call, request: OnboardRequest): Promise<OnboardResult> {
  const { project, detected, begin } = await resolveBase(call, request.repo_path, { ref: "HEAD" }, request);
  const command = project?.testCommand;
  const job = { ...checkJob(call.config, { ...request, command: command ?? "true" }, project), retriesSetup: true };
  const invocation = await waitForEnd(call, (await begin({ job, subject: "" })).id);
  const [run] = call.store.runsOf(invocation.id) as [Run];
  const result = checkResultOf(call, invocation);
  const check = command !== undefined || !result.passed ? result : undefined;
  const { toolchains = toolchainUses(detected?.requests ?? [], new Map()), failure } = run.environment ?? {};
  const services = project?.services ?? [];
  const causes = findCauses({
    setupFailure: failure,
    check,
    checkOutput: readSlice(call.layout.runFile(run.id, "stdout"), { tail: SEARCHED_OUTPUT_BYTES }).text,
    services: { named: services, listed: Object.keys(call.config.services) },
  });
  return {
    repo: result.repo,
    commit: result.commit,
    projects: detected?.projects.map(describe) ?? [],
    toolchains,
    services,
    command,
    setup_seconds: toSeconds(phaseMs(run, "queued", Date.now())),
    check,
    causes,
    warnings: result.warnings,
    untrusted: { notice: UNTRUSTED_NOTICE, setup_output: failure?.output.slice(-SHOWN_SETUP_CHARS) },
  };
}
