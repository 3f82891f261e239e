import type { OnboardRequest, OnboardResult } from "../../contract/public/onboard-api.js";
import { UNTRUSTED_NOTICE } from "../../contract/public/results.js";
import type { FoundProject } from "../../ecosystems/find-projects.js";
import { KIB, MIB } from "../../util/units.js";
import type { ApiCall } from "../access/caller.js";
import { findOnboardingProblems } from "../projects/onboarding-problems.js";
import { toolchainVersionReports } from "../projects/project-warnings.js";
import { buildCheckResult } from "../results/build-result.js";
import type { ResultDeps } from "../results/result-without-untrusted.js";
import { msToSeconds, phaseDurationMs } from "../results/timings.js";
import { readTextSlice } from "../run-files/read-slice.js";
import type { Run } from "../store/records.js";
import { buildCheckJob } from "./build-jobs.js";
import { identifyAndRefreshRepository } from "./repository-source.js";
import { type AdmissionDeps, resolveBaseCommit } from "./validate-and-start.js";
import { waitForTaskEnd } from "./wait.js";

const SEARCHED_OUTPUT_BYTES = MIB;
const SHOWN_SETUP_CHARS = 8 * KIB;

function describe({ folder, ecosystem, install, test }: FoundProject): OnboardResult["projects"][number] {
  const commands = install.map(({ command }) => (install.length > 1 ? `(${command})` : command));
  return { folder, ecosystem: ecosystem.name, install: commands.join(" && "), test };
}

/** An ordinary check of HEAD, whose set-up is tried again if it failed before, and whose failure is explained. */
export async function onboardRepository(
  deps: AdmissionDeps,
  sources: ResultDeps,
  call: ApiCall,
  request: OnboardRequest,
): Promise<OnboardResult> {
  const source = await identifyAndRefreshRepository(deps, call, request);
  const { project, detected, begin } = await resolveBaseCommit(deps, call, source, { ref: "HEAD" }, request);
  const command = project?.testCommand;
  const job = buildCheckJob(call.config, { ...request, command: command ?? "true" }, project);
  const { id } = await begin({
    job: { ...job, retriesSetup: true, ...(command === undefined && { noTests: true }) },
    subject: "",
  });
  const invocation = await waitForTaskEnd(sources, call, id);
  const [run] = deps.store.runsOf(invocation.id) as [Run];
  const result = buildCheckResult(sources, invocation);
  const check = command !== undefined || result.state !== "completed" ? result : undefined;
  const { toolchains = toolchainVersionReports(detected?.requests ?? [], new Map()), failure } = run.environment ?? {};
  const services = project?.services ?? [];
  const causes = findOnboardingProblems({
    setupFailure: failure,
    check,
    checkOutput: readTextSlice(deps.layout.runFile(run.id, "stdout"), { tail: SEARCHED_OUTPUT_BYTES }).text,
    services: { named: services, listed: Object.keys(call.config.services) },
  });
  return {
    repo: result.repo,
    commit: result.commit,
    projects: detected?.projects.map(describe) ?? [],
    toolchains,
    services,
    command,
    setup_seconds: msToSeconds(phaseDurationMs(run, "queued", Date.now())),
    check,
    causes,
    warnings: result.warnings,
    untrusted: { notice: UNTRUSTED_NOTICE, setup_output: failure?.output.slice(-SHOWN_SETUP_CHARS) },
  };
}
