import { existsSync, readdirSync } from "node:fs";
import { join } from "node:path";
import { BUILT_IN_AGENTS } from "../../../../config/load.js";
import { type ContainerModel, isContainerModel, modelServerImage } from "../../../../config/models.js";
import { readSecret } from "../../../../config/read-secret.js";
import { allServices } from "../../../../config/sandbox-services.js";
import {
  type Diagnostic,
  diagnosticFromError,
  failedDiagnostic,
  okDiagnostic,
  problemsOrOk,
  skippedDiagnostic,
  warningDiagnostic,
} from "../../../../contract/internal/diagnostics.js";
import type { ServiceContext } from "../../../../service/start-service.js";
import { roleLabels } from "../../sandbox/container-names.js";
import { DockerConnection } from "../engine/connection.js";
import type { EngineInfo } from "../engine/engine-info.js";
import { sharedLoopbackProblem } from "../engine/runtimes.js";
import { agentVersion, isPackagedAgent } from "../images/agent-packages.js";
import { findCustomImage, findServiceImage } from "../images/custom-images.js";
import { assertGgufFiles } from "../model-servers/gguf-files.js";
import { modelDirMounts } from "../model-servers/model-dir.js";
import { readGpus } from "../model-servers/nvidia-smi.js";
import type { EngineAndImages } from "../sandboxes/sandbox-image-resolver.js";
import { diagnoseEngine, type EngineFacts } from "./engine-diagnostics.js";
import { diagnoseGpus, type GpuInventory } from "./gpu-diagnostics.js";

interface Parts extends EngineAndImages, Pick<ServiceContext, "config" | "log"> {
  /** Gives the agent's version. */
  checkAgent(agent: string): Promise<string | undefined>;
}

const BUILD = "Run `agentbox images build`.";

function gpuDrivers({ info }: EngineFacts): GpuInventory["drivers"] {
  const onPath = (program: string): boolean =>
    `${process.env.PATH}:/usr/bin`.split(":").some((dir) => existsSync(join(dir, program)));
  const hasSpec = (dir: string): boolean => existsSync(dir) && readdirSync(dir).some((file) => file.includes("nvidia"));
  const set = {
    nvidia: Boolean(info.Runtimes?.nvidia) || onPath("nvidia-container-runtime-hook"),
    cdi: ["/etc/cdi", "/var/run/cdi"].some(hasSpec),
    env: info.DefaultRuntime === "nvidia",
  };
  return (["nvidia", "cdi", "env"] as const).filter((driver) => set[driver]);
}

async function diagnoseImages({ config, engine, images, imageClient }: Parts): Promise<Diagnostic[]> {
  const problems: Diagnostic[] = [];
  for (const tag of Object.values(images)) {
    if (!(await engine.hasImage(tag)))
      problems.push(
        failedDiagnostic("images", `The image ${tag} is not ${tag.includes("@") ? "pulled" : "built"}.`, BUILD),
      );
  }
  for (const name of Object.keys(config.images)) {
    await findCustomImage(config, name, images.sandbox, imageClient).catch((error) =>
      problems.push(diagnosticFromError(`image ${name}`, error, BUILD)),
    );
  }
  return problemsOrOk(problems, "images", `${[...Object.values(images), ...Object.keys(config.images)].join(", ")}.`);
}

async function diagnoseAgent({ config, engine, checkAgent }: Parts, name: string): Promise<Diagnostic> {
  const check = `agent ${name}`;
  if (name === "antigravity" && !config.agents[name]?.binary)
    return skippedDiagnostic(check, "No binary is configured.");
  try {
    const version = await checkAgent(name);
    const tested = isPackagedAgent(config, name) ? agentVersion(undefined, name) : version;
    if (version === tested) return okDiagnostic(check, version ? `Version ${version}.` : "A configured command.");
    const fix = `If its tasks fail, remove agents.${name}.version and run \`agentbox images build\`.`;
    return warningDiagnostic(check, `Version ${version}, while agentbox is tested with ${tested}.`, fix);
  } catch (error) {
    return diagnosticFromError(check, error, `Correct agents.${name} in the config.`);
  } finally {
    // Asking agy in an image of its own fills a volume. One that is in use stays, and a removed one is filled again.
    const filled = name === "antigravity" && config.agents[name]?.image;
    for (const volume of filled ? await engine.listVolumes(roleLabels(config.data_dir, "tools")) : []) {
      await engine.removeVolume(volume);
    }
  }
}

/** Whether this engine could start each service beside a sandbox. */
function diagnoseServices({ config, imageClient }: Parts, info: EngineInfo): Promise<Diagnostic[]> {
  const problem = sharedLoopbackProblem(info, config.sandbox.runtime);
  return Promise.all(
    allServices(config).map((service) => {
      const check = `service ${service.name}`;
      const fail = (cause: unknown): Diagnostic =>
        diagnosticFromError(check, cause, `Correct services.${service.name}.`);
      if (problem) return fail(problem);
      const found = findServiceImage(config, service, imageClient);
      return found.then(({ tag }) => okDiagnostic(check, `The image ${tag} is here.`), fail);
    }),
  );
}

async function diagnoseContainerModel({ engine }: Parts, name: string, model: ContainerModel): Promise<Diagnostic> {
  const check = `model ${name}`;
  try {
    const file = model.hub_token_file;
    if (file) readSecret(`Model ${name}`, "token", { file }, "backend_unavailable");
  } catch (error) {
    return diagnosticFromError(check, error, `Correct models.${name}.hub_token_file.`);
  }
  try {
    if (model.backend === "llama_cpp" && model.model_file) assertGgufFiles(model.model_file);
    if (model.backend === "vllm" && model.model_dir) modelDirMounts(model.model_dir);
  } catch (error) {
    return diagnosticFromError(
      check,
      error,
      `Correct models.${name}.${model.backend === "vllm" ? "model_dir" : "model_file"}.`,
    );
  }
  const image = modelServerImage(model);
  if (await engine.hasImage(image)) {
    const hint = `\`agentbox models probe ${name}\` loads and tries the model`;
    return okDiagnostic(check, `The image ${image} is here; ${hint}.`);
  }
  const message = `The image ${image} is not on this engine, so the first task will wait for its pull.`;
  return warningDiagnostic(check, message, `Run \`docker pull ${image}\`.`);
}

/** The part of `agentbox doctor` that needs the Docker socket. It loads no model. */
export async function diagnoseDockerHost(parts: Parts): Promise<Diagnostic[]> {
  const { config, log } = parts;
  const connection = new DockerConnection();
  let facts: EngineFacts;
  try {
    const [version, info] = await connection.use(({ docker }) => Promise.all([docker.version(), docker.info()]));
    facts = { address: connection.address, version, info };
  } catch (error) {
    return [diagnosticFromError("engine", error, "Start Docker, or correct DOCKER_HOST.")];
  }
  const diagnostics = diagnoseEngine(facts, config.sandbox.runtime);
  if (diagnostics[0]?.status === "failed") return diagnostics;
  diagnostics.push(...(await diagnoseImages(parts)));
  if (diagnostics.some(({ check, status }) => check === "images" && status === "failed")) {
    diagnostics.push(skippedDiagnostic("agents", "They are in the images."));
  } else {
    const agents = new Set([...BUILT_IN_AGENTS, ...Object.keys(config.agents)]);
    for (const name of agents) diagnostics.push(await diagnoseAgent(parts, name));
  }
  diagnostics.push(...(await diagnoseServices(parts, facts.info)));
  diagnostics.push(...diagnoseGpus(config, { gpus: await readGpus(log), drivers: gpuDrivers(facts) }));
  for (const [name, model] of Object.entries(config.models)) {
    if (isContainerModel(model)) diagnostics.push(await diagnoseContainerModel(parts, name, model));
  }
  return diagnostics;
}
