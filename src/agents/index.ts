import { BUILT_IN_AGENTS, type BuiltInAgent, isBuiltInAgent } from "../config/load.js";
import type { Config } from "../config/schema.js";
import { AgentboxError } from "../contract/errors.js";
import type { Agent } from "./agent.js";
import { antigravityAgent } from "./antigravity.js";
import { claudeAgent, createClaudeAgent } from "./claude.js";
import { codexAgent } from "./codex.js";
import { customCommandAgent } from "./custom-command.js";
import { grokAgent } from "./grok.js";
import { withRunningCommandTracking } from "./running-commands.js";

const BUILT_IN: Record<BuiltInAgent, Agent> = {
  claude: claudeAgent,
  codex: codexAgent,
  grok: grokAgent,
  antigravity: antigravityAgent,
};

export function agentNames(config: Config): string[] {
  return [...new Set([...BUILT_IN_AGENTS, ...Object.keys(config.agents)])];
}

export function findAgent(config: Config, name: string): Agent {
  if (name === "claude") return createClaudeAgent(config.agents.claude?.version);
  if (isBuiltInAgent(name)) return BUILT_IN[name];
  const command = Object.hasOwn(config.agents, name) ? config.agents[name]?.command : undefined;
  if (command) return customCommandAgent(command);
  const known = agentNames(config).join(", ");
  throw new AgentboxError("unknown_agent", `There is no agent named ${JSON.stringify(name)}; choose one of: ${known}.`);
}

/** This needs no config, so a run can finish even if its agent has been removed from the config. */
export function findBuiltInAgent(name: string): Agent | undefined {
  return isBuiltInAgent(name) ? BUILT_IN[name] : undefined;
}

/** How to read an agent's stdout. */
export function findEventReader(name: string): Agent["readEvent"] {
  const agent = findBuiltInAgent(name);
  return agent && withRunningCommandTracking(agent);
}
