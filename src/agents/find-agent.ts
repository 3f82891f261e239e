import {
  BUILT_IN_AGENTS,
  type BuiltInAgent,
  isBuiltInAgent,
  isBuiltInAgentInConfig,
  isOverridableBuiltInAgent,
} from "../config/load.js";
import type { Config } from "../config/schema.js";
import { AgentboxError } from "../contract/errors.js";
import type { Agent, AgentEventSummary } from "./agent.js";
import { antigravityAgent } from "./antigravity.js";
import { claudeAgent, createClaudeAgent } from "./claude.js";
import { codexAgent, createCodexAgent } from "./codex.js";
import { customCommandAgent } from "./custom-command.js";
import { grokAgent } from "./grok.js";
import { piAgent } from "./pi.js";
import type { RawTranscriptStep } from "./transcript-steps.js";

const BUILT_IN: Record<BuiltInAgent, Agent> = {
  claude: claudeAgent,
  codex: codexAgent,
  grok: grokAgent,
  pi: piAgent,
  antigravity: antigravityAgent,
};

export function agentNames(config: Config): string[] {
  return [...new Set([...BUILT_IN_AGENTS, ...Object.keys(config.agents)])];
}

export function findAgent(config: Config, name: string): Agent {
  if (name === "claude") return createClaudeAgent(config.agents.claude?.version);
  if (name === "codex") return createCodexAgent(config.agents.codex?.version);
  if (isBuiltInAgentInConfig(config, name)) return BUILT_IN[name];
  const command = Object.hasOwn(config.agents, name) ? config.agents[name]?.command : undefined;
  if (command) return customCommandAgent(command);
  const known = agentNames(config).join(", ");
  throw new AgentboxError("unknown_agent", `There is no agent named ${JSON.stringify(name)}; choose one of: ${known}.`);
}

/** An agent as a stored job names it. */
export interface StoredAgentReference {
  agent: string;
  builtIn?: boolean | undefined;
}

/** This needs no config, so a run can finish even if its agent has been removed from the config. */
export function findBuiltInAgent({ agent, builtIn }: StoredAgentReference): Agent | undefined {
  return isBuiltInAgent(agent) && (builtIn ?? !isOverridableBuiltInAgent(agent)) ? BUILT_IN[agent] : undefined;
}

// The list is stored, and a sandbox can print any ids, so both are bounded.
const MAX_RUNNING = 64;
const MAX_ID_CHARS = 128;

function stillRunning(before: string[], steps: RawTranscriptStep[]): string[] {
  const running = new Set(before);
  for (const { type, action, call_id } of steps) {
    const id = call_id?.slice(0, MAX_ID_CHARS);
    if (id === undefined) continue;
    if (type === "call" && action === "run") running.add(id);
    if (type === "result") running.delete(id);
  }
  return [...running].slice(-MAX_RUNNING);
}

/** The function that reads a built-in agent's events. It also keeps track of the commands that are running. */
export function findAgentEventReader(job: StoredAgentReference): Agent["readEvent"] {
  const { readEvent, readSteps, reportsCommandsLate }: Partial<Agent> = findBuiltInAgent(job) ?? {};
  if (!readEvent || !readSteps) return readEvent;
  return (previous, event): AgentEventSummary | undefined => {
    const summary = readEvent(previous, event);
    if (!summary) return undefined;
    // Once it has given its verdict, the CLI waits for no command.
    if (summary.verdict) return { ...summary, running: undefined };
    const running = reportsCommandsLate ? ["unreported"] : stillRunning(summary.running ?? [], readSteps(event));
    return { ...summary, running: running.length > 0 ? running : undefined };
  };
}
