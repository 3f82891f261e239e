import { EXECUTOR_GUIDE } from "../../agents/guide.js";
import { findAgent } from "../../agents/index.js";
import { isBuiltInAgent } from "../../contract/config/load.js";
import { findModel, findUser } from "../../contract/config/lookup.js";
import { AgentboxError } from "../../contract/errors.js";
import type { sandboxApi } from "../../contract/launcher-api.js";
import type { RequestOf } from "../../contract/rpc.js";
import type { Handlers } from "../../shared/rpc-server.js";
import type { ServiceContext } from "../../shared/service.js";
import { type Engine, type Mount, missingImage } from "../docker/engine.js";
import { agentVersion } from "../images/agent-packages.js";
import type { ImageName } from "../images/catalogue.js";
import { agentPlan, checkPlan, type SandboxPlan } from "../specs/sandbox.js";
import type { Sandboxes } from "./sandboxes.js";
import { ToolsVolume } from "./tools-volume.js";

type SandboxApi = typeof sandboxApi;

/** What a sandbox needs from the workspaces. */
export interface WorkspaceMounts {
  sandboxMounts(ref: { user: string; handle: string; run: string }): Mount[];
  sessionDir(ref: { user: string; handle: string }, firstRun: string): string;
}

export interface SandboxParts {
  engine: Engine;
  images: Record<ImageName, string>;
  sandboxes: Sandboxes;
  workspaces: WorkspaceMounts;
}

/** Turns the names in a request into a sandbox, by the launcher's own config. */
export function sandboxHandlers({ config }: ServiceContext, parts: SandboxParts): Handlers<SandboxApi> {
  const { engine, images, sandboxes, workspaces } = parts;
  const tools = new ToolsVolume(engine, config.data_dir, images.sandbox);

  async function ownImage(agent: string): Promise<string | undefined> {
    const image = config.agents[agent]?.image;
    if (!image || (await engine.hasImage(image))) return image;
    const sentence = `The image ${image} of agent ${agent} is not on this Docker engine; pull or build it first.`;
    throw new AgentboxError("agent_unavailable", sentence);
  }

  async function checkAgent(agent: string): Promise<{ version: string | undefined }> {
    findAgent(config, agent);
    for (const image of Object.values(images)) {
      if (!(await engine.hasImage(image))) throw missingImage(image);
    }
    await ownImage(agent);
    return { version: isBuiltInAgent(agent) ? agentVersion(config, agent) : config.agents[agent]?.version };
  }

  async function planAgent(request: RequestOf<SandboxApi["start_agent"]>): Promise<SandboxPlan> {
    const { user, handle, run, model, token, env } = request;
    findUser(config, user);
    const launch = findAgent(config, request.agent).launch({
      modelName: model,
      model: findModel(config, model),
      token,
      sessionId: request.session_id,
      resume: request.resume,
      maxTurns: request.max_turns,
      guide: request.use_guide ? EXECUTOR_GUIDE : undefined,
    });
    const workspace = workspaces.sandboxMounts({ user, handle, run });
    const image = await ownImage(request.agent);
    return agentPlan(config, {
      ...{ run, env, launch, model, token },
      image: image ?? images.sandbox,
      mounts: image ? [...workspace, await tools.mount()] : workspace,
      timeoutMs: request.timeout_ms,
      sessionSource: launch.sessionDir && workspaces.sessionDir({ user, handle }, request.first_run),
    });
  }

  function planCheck(request: RequestOf<SandboxApi["start_check"]>): SandboxPlan {
    const { user, handle, run, env } = request;
    findUser(config, user);
    const mounts = workspaces.sandboxMounts({ user, handle, run });
    return checkPlan(
      config,
      { run, env, mounts, image: images.sandbox, timeoutMs: request.timeout_ms },
      request.command,
    );
  }

  const done = (work: Promise<void>): Promise<Record<string, never>> => work.then(() => ({}));
  return {
    check_agent: ({ agent }) => checkAgent(agent),
    start_agent: (request) => done(sandboxes.start(request.run, () => planAgent(request))),
    start_check: (request) => done(sandboxes.start(request.run, () => planCheck(request))),
    wait_sandbox: ({ run }, { signal }) => sandboxes.wait(run, signal),
    stop_sandbox: ({ run }) => done(sandboxes.stop(run)),
    remove_sandbox: ({ run }) => done(sandboxes.remove(run)),
  };
}
