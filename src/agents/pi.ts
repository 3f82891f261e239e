import type { ModelConfig, WireProtocol } from "../config/models.js";
import { EFFORTS } from "../config/reasoning-efforts.js";
import { SANDBOX_LAYOUT } from "../contract/internal/sandbox-paths.js";
import type { Agent, AgentLaunch, AgentLaunchOptions } from "./agent.js";
import { contextWindowLimits } from "./context-window-limits.js";
import {
  COMMAND_TIMEOUT_MS,
  LONGEST_CLI_TIMEOUT_MS,
  launchInConfigDir,
  optionalFlag,
  preferredProtocol,
  providerModelName,
  supportsImageInput,
} from "./launch-helpers.js";
import { readPiEvent, readPiSteps } from "./pi-events.js";
import { appendInstructionsScript } from "./repository-instructions.js";

const INSTALL_DIR = `${SANDBOX_LAYOUT.tools}/pi`;

const PROVIDER_BY_PROTOCOL: Record<WireProtocol, object> = {
  chat: {
    api: "openai-completions",
    baseUrl: `${SANDBOX_LAYOUT.baseUrl}/v1`,
    compat: { supportsStore: false, supportsReasoningEffort: true, maxTokensField: "max_tokens" },
  },
  responses: { api: "openai-responses", baseUrl: `${SANDBOX_LAYOUT.baseUrl}/v1` },
  // The gateway turns adaptive thinking into a budget for a model that needs one.
  messages: { api: "anthropic-messages", baseUrl: SANDBOX_LAYOUT.baseUrl, compat: { forceAdaptiveThinking: true } },
};

function modelsFile(options: AgentLaunchOptions): string {
  const { model, effort } = options;
  const { window, outputTokens } = contextWindowLimits(model);
  const entry = {
    id: providerModelName(options),
    input: supportsImageInput(model) ? ["text", "image"] : ["text"],
    contextWindow: window,
    maxTokens: outputTokens,
    // Without an effort, pi is to send nothing about reasoning, which leaves the model's own default.
    reasoning: effort !== undefined,
    thinkingLevelMap: { off: "none", xhigh: "xhigh", max: "max" },
  };
  const provider = { ...PROVIDER_BY_PROTOCOL[preferredProtocol(model)], apiKey: "$AGENTBOX_TOKEN", models: [entry] };
  return JSON.stringify({ providers: { agentbox: provider } });
}

/** Bun would otherwise keep compiled code in a cache folder that set-up may have written. */
const NO_CACHE = "BUN_RUNTIME_TRANSPILER_CACHE_PATH";

function settingsFile(options: AgentLaunchOptions): string {
  const { window, compactAtTokens } = contextWindowLimits(options.model);
  return JSON.stringify({
    // On the command line, the name would be taken as a pattern.
    defaultProvider: "agentbox",
    defaultModel: providerModelName(options),
    compaction: { reserveTokens: window - compactAtTokens, keepRecentTokens: Math.min(20_000, Math.floor(window / 8)) },
    cacheWarming: "off",
    httpIdleTimeoutMs: LONGEST_CLI_TIMEOUT_MS,
    retry: { maxRetries: 4, baseDelayMs: 500 },
    shellCommandPrefix: `export HOME=${SANDBOX_LAYOUT.home}; unset AGENTBOX_TOKEN ${NO_CACHE}`,
  });
}

/** What `images/sandbox/start-pi.mjs` takes. */
function starterOptions(model: ModelConfig, hasSchema: boolean): string {
  return JSON.stringify({
    commandTimeoutSeconds: COMMAND_TIMEOUT_MS / 1000,
    maxResultBytes: contextWindowLimits(model).toolResultBytes,
    schemaFile: hasSchema ? `${SANDBOX_LAYOUT.agentConfig}/schema.json` : undefined,
  });
}

function withoutDialect(schema: string): string {
  const { $schema: _, ...rest } = JSON.parse(schema);
  return JSON.stringify(rest);
}

function launch(options: AgentLaunchOptions): AgentLaunch {
  const { model, sessionId, resume, guide, effort, skill, schema } = options;
  const instructions = appendInstructionsScript(`${SANDBOX_LAYOUT.agentConfig}/APPEND_SYSTEM.md`, model);
  const argv = [
    // Bun would read the repository's .env, bunfig.toml and tsconfig.json.
    ...[`${INSTALL_DIR}/bun`, "--no-env-file", "--no-install", "--config=/dev/null"],
    `--tsconfig-override=${SANDBOX_LAYOUT.agentConfig}/tsconfig.json`,
    ...[`${INSTALL_DIR}/start-pi.mjs`, starterOptions(model, schema !== undefined)],
    ...["--mode", "json", "--offline", "--agent-dir", SANDBOX_LAYOUT.agentConfig],
    ...["--no-approve", "--no-extensions", "--no-skills", "--no-prompt-templates", "--no-themes", "--no-context-files"],
    ...["--session-dir", `${SANDBOX_LAYOUT.agentConfig}/sessions`, resume ? "--session" : "--session-id", sessionId],
    ...optionalFlag("--skill", skill && `${SANDBOX_LAYOUT.agentConfig}/skills/${skill.name}/SKILL.md`),
    ...optionalFlag("--thinking", effort === "none" ? "off" : effort),
  ];
  const homeFiles = {
    "models.json": modelsFile(options),
    "settings.json": settingsFile(options),
    "tsconfig.json": "{}",
    ...(guide && { "APPEND_SYSTEM.md": guide }),
    ...(schema && { "schema.json": withoutDialect(schema) }),
  };
  const env = { [NO_CACHE]: "0" };
  return launchInConfigDir(options, { argv, env, homeFiles, sessionDir: "sessions" }, instructions);
}

export const piAgent: Agent = {
  efforts: () => [...EFFORTS],
  lacksTurnLimit: true,
  smallestWindow: 8000,
  launch,
  // A task that began with a command's name would never reach the model.
  formatPrompt: (task, skill) => `${skill ? `/skill:${skill} ` : ""}Your task:\n\n${task}`,
  readEvent: readPiEvent,
  readSteps: readPiSteps,
  isToolOutput: ({ type }) => type === "tool_execution_end",
};
