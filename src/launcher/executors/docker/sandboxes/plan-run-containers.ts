import type { Config } from "../../../../config/schema.js";
import type { AgentRunSpec, CheckRunSpec, RunSpec, SetupRunSpec } from "../../../executor-interfaces.js";
import { planCheckWithTestReports } from "../../sandbox/check-spec.js";
import { planAgentSandbox, type SandboxPlan } from "../../sandbox/sandbox-spec.js";
import { addServicesToPlan, resolveServices } from "../../sandbox/service-spec.js";
import { planSetupSandbox, planToolchainSandbox } from "../../sandbox/setup-spec.js";
import type { HelperStepRunner } from "../helpers/step-runner.js";
import type { EnvironmentFolders } from "../workspaces/environment-folders.js";
import type { WorkspaceManager } from "../workspaces/workspace-manager.js";
import { addPythonEnvToPlan, findPythonEnv } from "./mount-host-python-env.js";
import type { SandboxImageResolver } from "./sandbox-image-resolver.js";

interface Parts {
  config: Config;
  images: SandboxImageResolver;
  workspaces: WorkspaceManager;
  environments: EnvironmentFolders;
  steps: HelperStepRunner;
}

/** Turns the names and ids in a run's spec into containers with images and mounts. */
export async function planRunContainers(parts: Parts, run: string, spec: RunSpec): Promise<SandboxPlan> {
  if (spec.kind === "setup") return planSetup(parts, run, spec);
  const { config, images, steps } = parts;
  let plan = await planTask(parts, run, spec);
  // It is checked again here, because the task may have queued for a long time.
  if (spec.pythonEnv) plan = addPythonEnvToPlan(plan, await findPythonEnv(config, steps, spec.user, spec.pythonEnv));
  if (spec.services.length === 0) return plan;
  const serviceImages = await images.forServices(resolveServices(config, spec.services));
  return addServicesToPlan(config, plan, { run, serves: spec.kind, ...serviceImages });
}

async function planTask(parts: Parts, run: string, spec: AgentRunSpec | CheckRunSpec): Promise<SandboxPlan> {
  const { config, images, workspaces, environments } = parts;
  const { user, handle, env, timeoutMs } = spec;
  const ref = { user, handle, run };
  const writable = spec.kind === "check" || !spec.readOnly;
  const [checkout, ...objects] = workspaces.sandboxMounts(ref);
  const workspace = { ...checkout, writable };
  const image = await (spec.kind === "agent" ? images.forAgent(spec.agent, spec.image) : images.forProject(spec.image));
  const environment = spec.environment && environments.forTask(run, spec.environment, workspace);
  const input = { ...image, run, env, timeoutMs, environment, mounts: [workspace, ...objects, ...image.mounts] };
  if (spec.kind === "check") return planCheckWithTestReports(config, input, spec);
  const { launch, model, token } = spec;
  const sessionSource = launch.sessionDir && workspaces.sessionDir(ref, spec.firstRun);
  return planAgentSandbox(config, { ...input, launch, model, token, sessionSource });
}

async function planSetup(parts: Parts, run: string, spec: SetupRunSpec): Promise<SandboxPlan> {
  const { config, images, workspaces, environments } = parts;
  const { user, handle, install, extraCas } = spec;
  const input = { ...(await images.forProject(spec.image)), run, user, extraCas };
  if ("toolchain" in install) {
    return planToolchainSandbox(config, input, install.toolchain, environments.makeFolder(run, "prefix"));
  }
  const mounts = [...workspaces.sandboxMounts({ user, handle, run }), ...input.mounts];
  const environment = environments.forSetup(run, spec.environment);
  return planSetupSandbox(config, { ...input, mounts, environment }, install.steps);
}
