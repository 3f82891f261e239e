import { baseModelName, type ModelConfig } from "../config/models.js";
import { SANDBOX_LAYOUT } from "../contract/internal/sandbox-paths.js";
import { arrayOrEmpty, objectOrEmpty } from "../util/json.js";
import type { Agent, AgentLaunch, AgentLaunchOptions } from "./agent.js";
import { contextWindowLimits } from "./context-window-limits.js";
import {
  COMMAND_TIMEOUT_MS,
  formatSlashSkillPrompt,
  isOlderThan,
  LONGEST_CLI_TIMEOUT_MS,
  launchInConfigDir,
  optionalFlag,
} from "./launch-helpers.js";
import { isStreamJsonToolOutput, readStreamJsonEvent, readStreamJsonSteps } from "./stream-json-events.js";

const VALUE_KEYWORDS = new Set(
  `type required enum const default title description pattern $ref minimum maximum exclusiveMinimum exclusiveMaximum
  multipleOf minLength maxLength minItems maxItems uniqueItems minProperties maxProperties`.split(/\s+/),
);

/** The schemas under a keyword, or undefined for a keyword that is not one of the common ones. */
function subschemas(keyword: string, value: unknown): unknown[] | undefined {
  if (["properties", "$defs", "definitions"].includes(keyword)) return Object.values(objectOrEmpty(value));
  if (["anyOf", "oneOf", "allOf"].includes(keyword)) return arrayOrEmpty(value);
  if (["items", "additionalProperties", "not"].includes(keyword)) return [value];
  return VALUE_KEYWORDS.has(keyword) ? [] : undefined;
}

function usesCommonKeywords(schema: unknown): boolean {
  // A list of schemas under `items` is a tuple.
  if (Array.isArray(schema)) return false;
  return Object.entries(objectOrEmpty(schema)).every(([keyword, value]) =>
    subschemas(keyword, value)?.every(usesCommonKeywords),
  );
}

/**
 * A schema for a CLI that refuses to start on anything but strict draft-07. One that goes beyond the common keywords
 * reaches the model as a description, and is enforced by us alone.
 */
export function schemaForClaudeCode(text: string): string {
  const { $schema: _, ...schema } = JSON.parse(text);
  return JSON.stringify(
    usesCommonKeywords(schema) ? schema : { type: "object", description: `Must fit this JSON Schema: ${text}` },
  );
}

const BASE_ENV = {
  CLAUDE_CONFIG_DIR: SANDBOX_LAYOUT.agentConfig,
  CLAUDE_ENV_FILE: `${SANDBOX_LAYOUT.agentConfig}/commands.sh`,
  BASH_DEFAULT_TIMEOUT_MS: `${COMMAND_TIMEOUT_MS}`,
  BASH_MAX_TIMEOUT_MS: `${LONGEST_CLI_TIMEOUT_MS}`,
  ANTHROPIC_BASE_URL: SANDBOX_LAYOUT.baseUrl,
  DISABLE_AUTOUPDATER: "1",
  CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC: "1",
  CLAUDE_CODE_DISABLE_AUTO_MEMORY: "1",
  CLAUDE_CODE_DISABLE_BACKGROUND_TASKS: "1",
  CLAUDE_CODE_DISABLE_GIT_INSTRUCTIONS: "1",
  // These features need fields that the gateway does not pass on.
  CLAUDE_CODE_DISABLE_EXPERIMENTAL_BETAS: "1",
  CLAUDE_CODE_MODEL_CAPABILITIES: "-mid_conv_system",
  // Its per-prompt hash at the start of every request would defeat prefix caches.
  CLAUDE_CODE_ATTRIBUTION_HEADER: "0",
  CLAUDE_CODE_MAX_RETRIES: "4",
  API_TIMEOUT_MS: `${LONGEST_CLI_TIMEOUT_MS}`,
  API_FORCE_IDLE_TIMEOUT: "0",
  CLAUDE_STREAM_IDLE_TIMEOUT_MS: `${LONGEST_CLI_TIMEOUT_MS}`,
  CLAUDE_STREAM_FIRST_BYTE_TIMEOUT_MS: `${LONGEST_CLI_TIMEOUT_MS}`,
};

/** The part of a launch that loads the repository's instructions, and none of its settings, hooks or skills. */
type Instructions = Omit<AgentLaunch, "sessionDir">;

/** Claude Code finds all instruction files itself, and looks for the project's settings in a folder that has none. */
const ALL_INSTRUCTIONS: Instructions = {
  argv: ["--setting-sources", "user,project", "--project-config-root", `${SANDBOX_LAYOUT.agentConfig}/no-project`],
  env: {},
  homeFiles: {
    "no-project/.keep": "",
    "settings.json": JSON.stringify({
      pluginConfigs: { "agents-md@builtin": { options: { instructionFiles: "claude-md-and-agents-md" } } },
      // Set-up installed these, and the repository's authors did not write them.
      claudeMdExcludes: ["**/node_modules/**", "**/site-packages/**"],
    }),
  },
};

/** The oldest version that is known to have --project-config-root. */
const ALL_INSTRUCTIONS_SINCE = "2.1.358";

/** For older versions: only the top folder's files. */
const TOP_INSTRUCTIONS: Instructions = {
  argv: ["--setting-sources", "user", "--add-dir", SANDBOX_LAYOUT.workspace],
  env: { CLAUDE_CODE_ADDITIONAL_DIRECTORIES_CLAUDE_MD: "1" },
  homeFiles: { "CLAUDE.md": `@${SANDBOX_LAYOUT.workspace}/AGENTS.md\n` },
};

/** Claude Code picks its window and features by the name, so a Claude model goes by its real one. */
function claudeName(model: ModelConfig): string | undefined {
  const name = baseModelName(model);
  return name && /claude/i.test(name) ? name : undefined;
}

/** Claude Code compacts this far below its window less its output limit, however small the window is. */
const COMPACTION_MARGIN_TOKENS = 13_000;
/** Claude Code's own limits. */
const USUAL_READ_TOKENS = 25_000;
const USUAL_OUTPUT_CHARS = 30_000;

function toolResultEnv(model: ModelConfig): Record<string, string> {
  const { toolResultTokens, toolResultBytes } = contextWindowLimits(model);
  return {
    CLAUDE_CODE_FILE_READ_MAX_OUTPUT_TOKENS: `${Math.min(USUAL_READ_TOKENS, toolResultTokens)}`,
    BASH_MAX_OUTPUT_LENGTH: `${Math.min(USUAL_OUTPUT_CHARS, toolResultBytes)}`,
  };
}

function modelEnv(model: ModelConfig, effort: string | undefined): Record<string, string> {
  if (claudeName(model)) {
    return {
      ...(model.context_window && {
        CLAUDE_CODE_MAX_CONTEXT_TOKENS: `${model.context_window}`,
        // For a model that it knows, Claude Code ignores the first.
        CLAUDE_CODE_AUTO_COMPACT_WINDOW: `${model.context_window}`,
        ...toolResultEnv(model),
      }),
      ...(model.max_output_tokens && { CLAUDE_CODE_MAX_OUTPUT_TOKENS: `${model.max_output_tokens}` }),
    };
  }
  // For a name that it does not know, Claude Code would assume a window of a million tokens.
  const { window, outputTokens, compactAtTokens } = contextWindowLimits(model);
  return {
    // No setting makes it compact later, so a small window is given as larger than it is.
    CLAUDE_CODE_MAX_CONTEXT_TOKENS: `${Math.max(window, compactAtTokens + outputTokens + COMPACTION_MARGIN_TOKENS)}`,
    CLAUDE_CODE_MAX_OUTPUT_TOKENS: `${outputTokens}`,
    ...toolResultEnv(model),
    MAX_THINKING_TOKENS: "0",
    // It would also name an effort of its own, which a model that does not reason refuses.
    ...(effort === undefined && { CLAUDE_CODE_MODEL_CAPABILITIES: "-mid_conv_system,-effort" }),
  };
}

function launch(options: AgentLaunchOptions, instructions: Instructions): AgentLaunch {
  const { modelName, model, token, sessionId, resume, maxTurns, guide, effort, skill, schema } = options;
  const argv = [
    `${SANDBOX_LAYOUT.tools}/claude/claude`,
    ...["-p", "--output-format", "stream-json", "--verbose", "--permission-mode", "bypassPermissions"],
    ...["--tools", "Bash,Read,Edit,Write,Glob,Grep", "--strict-mcp-config"],
    ...(skill ? [] : ["--disable-slash-commands"]),
    ...instructions.argv,
    ...["--model", claudeName(model) ?? modelName, "--max-turns", `${maxTurns}`],
    ...[resume ? "--resume" : "--session-id", sessionId],
    ...(guide ? ["--append-system-prompt-file", `${SANDBOX_LAYOUT.agentConfig}/guide.md`] : []),
    ...optionalFlag("--effort", effort),
    ...optionalFlag("--json-schema", schema && schemaForClaudeCode(schema)),
  ];
  const env = { ...BASE_ENV, ...instructions.env, ...modelEnv(model, effort), ANTHROPIC_API_KEY: token };
  const homeFiles = {
    ...instructions.homeFiles,
    "commands.sh": `export HOME=${SANDBOX_LAYOUT.home}\n`,
    ...(guide && { "guide.md": guide }),
  };
  return launchInConfigDir(options, { argv, env, homeFiles, sessionDir: "projects" });
}

/** Claude Code in the version that the config names, or else the tested one. */
export function createClaudeAgent(version?: string): Agent {
  const isOld = isOlderThan(version, ALL_INSTRUCTIONS_SINCE);
  return {
    efforts: () => ["low", "medium", "high", "xhigh", "max"],
    recoversFromLength: true,
    smallestWindow: 16_000,
    launch: (options) => launch(options, isOld ? TOP_INSTRUCTIONS : ALL_INSTRUCTIONS),
    formatPrompt: formatSlashSkillPrompt,
    readEvent: readStreamJsonEvent,
    readSteps: readStreamJsonSteps,
    isToolOutput: isStreamJsonToolOutput,
  };
}

export const claudeAgent: Agent = createClaudeAgent();
