import { BUILT_IN_AGENTS, type BuiltInAgent, isBuiltInAgent } from "../config/load.js";
import type { Config } from "../config/schema.js";
import { AgentboxError } from "../contract/errors.js";
import type { Agent } from "./agent.js";
import { antigravity } from "./antigravity.js";
import { claude, claudeAgent } from "./claude.js";
import { codex } from "./codex.js";
import { commandAgent } from "./command.js";
import { grok } from "./grok.js";
import { trackingCommands } from "./running-commands.js";

const BUILT_IN: Record<BuiltInAgent, Agent> = { claude, codex, grok, antigravity };

export function agentNames(config: Config): string[] {
  return [...new Set([...BUILT_IN_AGENTS, ...Object.keys(config.agents)])];
}

export function findAgent(config: Config, name: string): Agent {
  if (name === "claude") return claudeAgent(config.agents.claude?.version);
  if (isBuiltInAgent(name)) return BUILT_IN[name];
  const command = Object.hasOwn(config.agents, name) ? config.agents[name]?.command : undefined;
  if (command) return commandAgent(command);
  const known = agentNames(config).join(", ");
  throw new AgentboxError("unknown_agent", `There is no agent named ${JSON.stringify(name)}; choose one of: ${known}.`);
}

/** It needs no config, so a run ends properly even if its agent has left that. */
export function builtInAgent(name: string): Agent | undefined {
  return isBuiltInAgent(name) ? BUILT_IN[name] : undefined;
}

/** How to read an agent's stdout. */
export function eventReaderOf(name: string): Agent["readEvent"] {
  const agent = builtInAgent(name);
  return agent && trackingCommands(agent);
}
