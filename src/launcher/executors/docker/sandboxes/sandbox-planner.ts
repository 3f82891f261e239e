import { EXECUTOR_GUIDE_PROMPT } from "../../../../agents/executor-guide-prompt.js";
import { findAgent } from "../../../../agents/index.js";
import { findModel, findUser } from "../../../../config/lookup.js";
import { AgentboxError } from "../../../../contract/errors.js";
import type { sandboxApi } from "../../../../contract/internal/launcher-api.js";
import type { RequestOf } from "../../../../contract/public/operation.js";
import type { Handlers } from "../../../../rpc/server.js";
import type { ServiceContext } from "../../../../service/service.js";
import { type Engine, type Mount, missingImageError } from "../engine/engine.js";
import { agentVersion, isPackagedAgent } from "../images/agent-packages.js";
import type { ImageName } from "../images/built-in-images.js";
import type { ChosenImage } from "../images/choose-image.js";
import { addServices } from "../services/planner.js";
import {
  planAgentSandbox,
  planCheckSandbox,
  type SandboxEnvironment,
  type SandboxPlan,
} from "../specs/sandbox-spec.js";
import { AntigravityBinary, VERSION_CHECK_RUN } from "./antigravity-binary.js";
import type { PythonEnvs } from "./python-envs.js";
import type { SandboxContainers } from "./sandbox-containers.js";
import type { ToolsVolume } from "./tools-volume.js";

type SandboxApi = typeof sandboxApi;
type StartRequest = RequestOf<SandboxApi["start_agent"]> | RequestOf<SandboxApi["start_check"]>;

/** What a sandbox needs from the workspaces. */
export interface WorkspaceMounts {
  sandboxMounts(ref: { user: string; handle: string; run: string }): Mount[];
  sessionDir(ref: { user: string; handle: string }, firstRun: string): string;
}

export interface SandboxParts {
  engine: Engine;
  images: Record<ImageName, string>;
  sandboxes: SandboxContainers;
  workspaces: WorkspaceMounts;
  pythonEnvs: PythonEnvs;
  environmentOf(ref: { user: string; handle: string; run: string }): SandboxEnvironment | undefined;
  tools: ToolsVolume;
  imageFor(name?: string): Promise<ChosenImage>;
}

/** Turns the names in a request into a sandbox, by the launcher's own config. */
export function sandboxHandlers(context: ServiceContext, parts: SandboxParts): Handlers<SandboxApi> {
  const { config } = context;
  const { engine, images, sandboxes, workspaces, tools, environmentOf, imageFor } = parts;
  const agy = new AntigravityBinary(context, sandboxes);

  async function ownImage(agent: string): Promise<string | undefined> {
    const image = config.agents[agent]?.image;
    if (!image || (await engine.hasImage(image))) return image;
    const sentence = `The image ${image} of agent ${agent} is not on this Docker engine; pull or build it first.`;
    throw new AgentboxError("agent_unavailable", sentence);
  }

  /** The image that an agent runs in, what that lacks of the agent and our tools, and the agent's version. */
  async function equip(agent: string, projectImage?: string): Promise<ChosenImage & { version: string | undefined }> {
    const own = await ownImage(agent);
    // The helper image has init and none of the agents, which are large.
    const lender = isPackagedAgent(agent) ? images.sandbox : images.helper;
    const image = own ? { tag: own, env: {}, mounts: [await tools.mount(lender)] } : await imageFor(projectImage);
    if (agent !== "antigravity") return { ...image, version: configuredVersion(agent) };
    const { version, mount } = await agy.check(image.tag, image.mounts);
    return { ...image, mounts: [...image.mounts, mount], version };
  }

  function configuredVersion(agent: string): string | undefined {
    return isPackagedAgent(agent) ? agentVersion(config, agent) : config.agents[agent]?.version;
  }

  async function checkAgent(agent: string): Promise<{ version: string | undefined }> {
    findAgent(config, agent);
    for (const image of Object.values(images)) {
      if (!(await engine.hasImage(image))) throw missingImageError(image);
    }
    if (agent === "antigravity") return { version: (await equip(agent)).version };
    await ownImage(agent);
    return { version: configuredVersion(agent) };
  }

  async function planAgent(request: RequestOf<SandboxApi["start_agent"]>): Promise<SandboxPlan> {
    const { user, handle, run, model, token, env } = request;
    findUser(config, user);
    const launch = findAgent(config, request.agent).launch({
      modelName: model,
      model: findModel(config, model),
      token,
      firstRun: request.first_run,
      sessionId: request.session_id,
      resume: request.resume,
      maxTurns: request.max_turns,
      guide: request.use_guide ? EXECUTOR_GUIDE_PROMPT : undefined,
      effort: request.effort,
      skill: request.skill,
      schema: request.schema,
    });
    const workspace = workspaces.sandboxMounts({ user, handle, run });
    const { tag: image, env: imageEnv, mounts } = await equip(request.agent, request.image);
    return planAgentSandbox(config, {
      ...{ run, env, launch, model, token },
      image,
      imageEnv,
      mounts: [...workspace, ...mounts],
      environment: environmentOf({ user, handle, run }),
      timeoutMs: request.timeout_ms,
      sessionSource: launch.sessionDir && workspaces.sessionDir({ user, handle }, request.first_run),
    });
  }

  async function planCheck(request: RequestOf<SandboxApi["start_check"]>): Promise<SandboxPlan> {
    const { user, handle, run, env } = request;
    findUser(config, user);
    const image = await imageFor(request.image);
    const environment = environmentOf({ user, handle, run });
    const mounts = [...workspaces.sandboxMounts({ user, handle, run }), ...image.mounts];
    return planCheckSandbox(
      config,
      { run, env, mounts, environment, image: image.tag, imageEnv: image.env, timeoutMs: request.timeout_ms },
      request.command,
    );
  }

  const done = (work: Promise<void>): Promise<Record<string, never>> => work.then(() => ({}));
  const mountTools = (): Promise<Mount> => tools.mount(images.helper);
  const start = async (
    request: StartRequest,
    serves: "agent" | "check",
    plan: () => Promise<SandboxPlan>,
  ): Promise<void> => {
    const { run, services: names = [] } = request;
    await sandboxes.start(run, async () =>
      addServices(config, await parts.pythonEnvs.addTo(await plan(), request), { run, serves, names, mountTools }),
    );
    context.log.info({ run }, "a sandbox started");
  };
  return {
    check_agent: ({ agent }) => checkAgent(agent),
    check_python_env: ({ user, path }) => parts.pythonEnvs.find(user, path).then(() => ({})),
    start_agent: (request) => done(start(request, "agent", () => planAgent(request))),
    start_check: (request) => done(start(request, "check", () => planCheck(request))),
    wait_sandbox: ({ run }, { signal }) => sandboxes.wait(run, signal),
    stop_sandbox: ({ run, at_once }) => done(sandboxes.stop(run, at_once)),
    list_sandboxes: async () => ({ runs: (await sandboxes.runs()).filter((run) => run !== VERSION_CHECK_RUN) }),
    remove_sandbox: ({ run }) => done(sandboxes.remove(run)),
  };
}
