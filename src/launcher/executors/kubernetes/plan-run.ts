import { dataDirLayout } from "../../../config/data-dir-layout.js";
import type { Config } from "../../../config/schema.js";
import { SANDBOX_LAYOUT, toolchainSandboxPath } from "../../../contract/internal/sandbox-paths.js";
import { VOLUME_PATHS } from "../../../helper/pod/pod-paths.js";
import { type StartScript, WORKSPACE_FOLDER } from "../../../helper/step-types.js";
import { shellQuote } from "../../../util/shell-quote.js";
import type { RunSpec } from "../../executor-interfaces.js";
import { runtimeKind } from "../docker/engine/runtimes.js";
import { customImageEnv } from "../docker/images/custom-images.js";
import { planCheckWithTestReports } from "../sandbox/check-spec.js";
import type { ContainerSpec, Mount } from "../sandbox/container-spec.js";
import { HOME_SEED_DIR } from "../sandbox/init-process.js";
import { planAgentSandbox, type SandboxPlan, type SandboxPlanInput } from "../sandbox/sandbox-spec.js";
import { addServicesToPlan, resolveServices, serviceOutputDir } from "../sandbox/service-spec.js";
import { planSetupSandbox, planToolchainSandbox } from "../sandbox/setup-spec.js";
import type { RunImages } from "./run-images.js";

export const SANDBOX_CONTAINER = "sandbox";
export const podServiceContainerName = (index: number): string => `service-${index}`;

/** A run's own files lie on its volume as they do in `data_dir`. */
export const VOLUME_LAYOUT = dataDirLayout(VOLUME_PATHS.root);
export const toolchainDir = (tool: string): string => `${VOLUME_PATHS.toolchains}/${tool}`;

/** A container that runs untrusted code. The sources of its mounts are paths on the run's volume. */
export interface PlannedContainer {
  name: string;
  spec: ContainerSpec;
  /** Has its variables and its command line, which stay out of the pod's spec and so out of the cluster's logs. */
  script: StartScript;
  /** Whether the plan depends on the image's own variables, which only a started container shows. */
  needsImageEnv: boolean;
}

export interface RunPlan {
  sandbox: PlannedContainer;
  services: (PlannedContainer & { service: string; dir: string; readyTimeoutMs: number })[];
  /** By their path on the volume. */
  files: Record<string, string>;
  toolsFrom: string | undefined;
}

/** Each container's own variables, as `NAME=value`. */
export type ImageEnvByContainer = Record<string, string[] | undefined>;

/** The results of other attempts are in `collected`, so an empty folder takes the place that a `.git` names. */
function checkoutMounts(writable: boolean): Mount[] {
  return [
    { source: `${VOLUME_PATHS.run}/${WORKSPACE_FOLDER}`, target: SANDBOX_LAYOUT.workspace, writable },
    { source: `${VOLUME_PATHS.objects}/copied`, target: `${VOLUME_PATHS.objects}/copied` },
    { source: `${VOLUME_PATHS.objects}/empty`, target: `${VOLUME_PATHS.objects}/collected` },
  ];
}

function planSandboxOnVolume(config: Config, base: SandboxPlanInput, spec: RunSpec): SandboxPlan {
  const { toolchains = [], project, env = {}, path = [] } = spec.environment ?? {};
  const home =
    project || spec.kind === "setup"
      ? [{ source: VOLUME_PATHS.home, target: SANDBOX_LAYOUT.home, writable: true }]
      : [];
  const tools = toolchains.map(({ tool }) => ({ source: toolchainDir(tool), target: toolchainSandboxPath(tool) }));
  const mounts = [...checkoutMounts(spec.kind !== "agent" || !spec.readOnly), ...base.mounts];
  const input = { ...base, mounts, environment: { env, path, mounts: [...home, ...tools] } };
  if (spec.kind === "setup") {
    const { install, user, extraCas } = spec;
    if ("steps" in install) return planSetupSandbox(config, { ...input, user, extraCas }, install.steps);
    const { toolchain } = install;
    return planToolchainSandbox(config, { ...base, user, extraCas }, toolchain, toolchainDir(toolchain.tool));
  }
  const task = { ...input, env: spec.env, timeoutMs: spec.timeoutMs };
  if (spec.kind === "check") return planCheckWithTestReports(config, task, spec);
  const { launch, model, token } = spec;
  return planAgentSandbox(config, {
    ...task,
    launch,
    model,
    token,
    sessionSource: launch.sessionDir && VOLUME_PATHS.session,
  });
}

/** A kubelet that has lost track of a container starts it again, whatever the restart policy. This folder outlasts that. */
const STARTED_MARK = "/dev/shm/.agentbox-started";

/** `exec` keeps init as PID 1, and `env -i` drops the variables that the kubelet adds. */
function startScript({ env, argv }: ContainerSpec, isGvisor: boolean): string {
  const variables = Object.entries(env).map(([name, value]) => `${name}=${value}`);
  const command = isGvisor ? argv.toSpliced(1, 0, "--gvisor") : argv;
  return `mkdir ${STARTED_MARK} || exit\nulimit -c 0\nexec env -i -- ${[...variables, ...command].map(shellQuote).join(" ")}\n`;
}

/** The same containers as on Docker. Their mounts do not depend on `imageEnv`, so a pod can be made without it. */
export function planRun(
  hostConfig: Config,
  images: RunImages,
  run: string,
  spec: RunSpec,
  imageEnv: ImageEnvByContainer = {},
): RunPlan {
  const config = { ...hostConfig, data_dir: VOLUME_PATHS.root };
  const runDir = VOLUME_LAYOUT.runDir(run);
  const { image, configuredEnv, toolsFrom } = images.forRun(spec);
  const tools = { source: VOLUME_PATHS.tools, target: SANDBOX_LAYOUT.tools };
  const ownEnv = configuredEnv && customImageEnv(imageEnv[SANDBOX_CONTAINER] ?? [], configuredEnv);
  const input = { run, image, imageEnv: ownEnv, mounts: toolsFrom ? [tools] : [], hasRelay: true };
  let plan = planSandboxOnVolume(config, input, spec);

  const definitions = spec.kind === "setup" ? [] : resolveServices(config, spec.services);
  if (spec.kind !== "setup" && definitions.length > 0) {
    const services = definitions.map((service, index) => ({
      service,
      image: { tag: images.forService(service), env: imageEnv[podServiceContainerName(index)] ?? [], volumes: [] },
    }));
    plan = addServicesToPlan(config, plan, { run, serves: spec.kind, services, tools });
  }

  const isGvisor = runtimeKind(config.kubernetes.runtime_class) === "gvisor";
  const container = (name: string, planned: ContainerSpec, needsImageEnv: boolean): PlannedContainer => {
    const script = { path: `${VOLUME_PATHS.start}/${name}/start.sh`, text: startScript(planned, isGvisor) };
    return { name, spec: planned, script, needsImageEnv };
  };
  // An image's PATH can add a file to these, so the folder is always there.
  const seeds = { source: `${runDir}/seed`, target: HOME_SEED_DIR };
  const mounts = [...plan.spec.mounts.filter(({ target }) => target !== seeds.target), seeds];
  return {
    sandbox: container(SANDBOX_CONTAINER, { ...plan.spec, mounts }, Boolean(configuredEnv)),
    services: (plan.services ?? []).map(({ name, spec: planned, readyTimeoutMs }, index) => ({
      ...container(podServiceContainerName(index), planned, Boolean(definitions[index]?.image)),
      service: name,
      dir: serviceOutputDir(runDir, name),
      readyTimeoutMs,
    })),
    files: Object.fromEntries(Object.entries(plan.files).map(([path, text]) => [`${runDir}/${path}`, text])),
    toolsFrom: toolsFrom ?? (definitions.length > 0 ? images.builtIn.helper : undefined),
  };
}
