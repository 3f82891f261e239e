import { agentNames, findAgent } from "../../agents/find-agent.js";
import type { Config } from "../../config/schema.js";
import { configWithUserModels, findModel } from "../../config/user-and-model-lookup.js";
import { hasCode } from "../../contract/errors.js";
import type { AgentOptions, DispatchOptions } from "../../contract/public/results.js";
import type { ApiCall } from "../access/caller.js";
import type { LauncherClient } from "../rpc-clients.js";

async function availability(launcher: LauncherClient, agent: string): Promise<{ version?: string; reason?: string }> {
  try {
    return await launcher("check_agent", { agent });
  } catch (error) {
    if (!hasCode(error, "agent_unavailable", "engine_unavailable", "daemon_unavailable", "containment_unavailable"))
      throw error;
    return { reason: error.message };
  }
}

async function describe(launcher: LauncherClient, config: Config, name: string): Promise<AgentOptions> {
  const agent = findAgent(config, name);
  const models = Object.keys(config.models);
  const efforts = [...new Set(models.flatMap((model) => agent.efforts(findModel(config, model))))];
  const noModel = "No model is configured; add one under models.";
  const { version, reason = models.length === 0 ? noModel : undefined } = await availability(launcher, name);
  return {
    agent: name,
    description: config.agents[name]?.description,
    version,
    available: reason === undefined,
    unavailable_reason: reason,
    model: {
      supported: true,
      configured: models.find((model) => model === config.default_model),
      suggestions: models,
      allow_custom: false,
    },
    reasoning_effort: { supported: efforts.length > 0, suggestions: efforts, allow_custom: false },
  };
}

export async function listAgentOptions(launcher: LauncherClient, call: ApiCall): Promise<DispatchOptions> {
  const config = configWithUserModels(call.config, call.user);
  return { agents: await Promise.all(agentNames(call.config).map((name) => describe(launcher, config, name))) };
}
