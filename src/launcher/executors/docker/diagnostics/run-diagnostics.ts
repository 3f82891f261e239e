import { existsSync, readdirSync } from "node:fs";
import { join } from "node:path";
import { BUILT_IN_AGENTS } from "../../../../config/load.js";
import type { VllmModel } from "../../../../config/models.js";
import { readTextFile } from "../../../../config/text-file.js";
import {
  type Diagnostic,
  diagnosticFromError,
  failedDiagnostic,
  okDiagnostic,
  problemsOrOk,
  skippedDiagnostic,
  warningDiagnostic,
} from "../../../../contract/internal/diagnostics.js";
import type { ServiceContext } from "../../../../service/service.js";
import { DockerConnection } from "../engine/connection.js";
import type { Engine } from "../engine/engine.js";
import { roleLabels } from "../engine/names-and-labels.js";
import { agentVersion, isPackagedAgent } from "../images/agent-packages.js";
import { chooseImage } from "../images/choose-image.js";
import { readGpus } from "../model-servers/nvidia-smi.js";
import { toolsMount } from "../specs/tools.js";
import { diagnoseEngine, type EngineFacts } from "./engine-diagnostics.js";
import { diagnoseGpus, type GpuFacts } from "./gpu-diagnostics.js";
import { diagnoseServices } from "./services.js";

export interface ExamineParts extends ServiceContext {
  engine: Engine;
  images: { sandbox: string; helper: string };
  /** Gives its version. */
  checkAgent(agent: string): Promise<string | undefined>;
}

const BUILD = "Run `agentbox images build`.";

function readEngine(): Promise<EngineFacts> {
  const connection = new DockerConnection();
  const { address } = connection;
  return connection.use(async ({ docker }) => ({
    address,
    version: await docker.version(),
    info: await docker.info(),
  }));
}

function gpuDrivers({ info }: EngineFacts): GpuFacts["drivers"] {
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

async function diagnoseImages({ config, engine, images }: ExamineParts): Promise<Diagnostic[]> {
  const problems: Diagnostic[] = [];
  for (const tag of Object.values(images)) {
    if (!(await engine.hasImage(tag)))
      problems.push(failedDiagnostic("images", `The image ${tag} is not built.`, BUILD));
  }
  // Only named, so that no volume is filled.
  const tools = { mount: async (image: string): Promise<ReturnType<typeof toolsMount>> => toolsMount("", image) };
  for (const name of Object.keys(config.images)) {
    await chooseImage({ config, sandbox: images.sandbox, tools }, name).catch((error) =>
      problems.push(diagnosticFromError(`image ${name}`, error, BUILD)),
    );
  }
  return problemsOrOk(problems, "images", `${[...Object.values(images), ...Object.keys(config.images)].join(", ")}.`);
}

async function diagnoseAgent({ config, engine, checkAgent }: ExamineParts, name: string): Promise<Diagnostic> {
  const check = `agent ${name}`;
  if (name === "antigravity" && !config.agents[name]?.binary)
    return skippedDiagnostic(check, "No binary is configured.");
  try {
    const version = await checkAgent(name);
    const tested = isPackagedAgent(name) ? agentVersion(undefined, name) : version;
    if (version === tested) return okDiagnostic(check, version ? `Version ${version}.` : "A configured command.");
    const fix = `If its tasks fail, remove agents.${name}.version and run \`agentbox images build\`.`;
    return warningDiagnostic(check, `Version ${version}, while agentbox is tested with ${tested}.`, fix);
  } catch (error) {
    return diagnosticFromError(check, error, `Correct agents.${name} in the config.`);
  } finally {
    // Asking agy in an image of its own fills a volume. One that is in use stays, and a removed one is filled anew.
    const filled = name === "antigravity" && config.agents[name]?.image;
    for (const volume of filled ? await engine.listVolumes(roleLabels(config.data_dir, "tools")) : []) {
      await engine.removeVolume(volume);
    }
  }
}

async function diagnoseVllm({ engine }: ExamineParts, name: string, model: VllmModel): Promise<Diagnostic> {
  const check = `model ${name}`;
  try {
    if (model.hub_token_file) readTextFile(model.hub_token_file, "backend_unavailable");
  } catch (error) {
    return diagnosticFromError(check, error, `Correct models.${name}.hub_token_file.`);
  }
  if (await engine.hasImage(model.image)) {
    return okDiagnostic(
      check,
      `The image ${model.image} is here; \`agentbox models probe ${name}\` loads and tries the model.`,
    );
  }
  const message = `The image ${model.image} is not on this engine, so the first task will wait for its pull.`;
  return warningDiagnostic(check, message, `Run \`docker pull ${model.image}\`.`);
}

/** The part of `agentbox doctor` that takes the Docker socket. It loads no model. */
export async function runDiagnostics(parts: ExamineParts): Promise<Diagnostic[]> {
  const { config, log } = parts;
  let facts: EngineFacts;
  try {
    facts = await readEngine();
  } catch (error) {
    return [diagnosticFromError("engine", error, "Start Docker, or correct DOCKER_HOST.")];
  }
  const findings = diagnoseEngine(facts, config.sandbox.runtime);
  if (findings[0]?.status === "failed") return findings;
  findings.push(...(await diagnoseImages(parts)));
  if (findings.some(({ check, status }) => check === "images" && status === "failed")) {
    findings.push(skippedDiagnostic("agents", "They are in the images."));
  } else {
    const agents = new Set([...BUILT_IN_AGENTS, ...Object.keys(config.agents)]);
    for (const name of agents) findings.push(await diagnoseAgent(parts, name));
  }
  findings.push(...(await diagnoseServices(config, facts.info)));
  findings.push(...diagnoseGpus(config, { gpus: await readGpus(log), drivers: gpuDrivers(facts) }));
  for (const [name, model] of Object.entries(config.models)) {
    if (model.backend === "vllm") findings.push(await diagnoseVllm(parts, name, model));
  }
  return findings;
}
