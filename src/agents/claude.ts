import type { ModelConfig } from "../contract/config/models.js";
import { SANDBOX } from "../contract/sandbox.js";
import type { Agent, Launch, LaunchOptions } from "./agent.js";
import { DEFAULT_WINDOW, flag, outputLimit, PATIENCE_MS, skillFiles, slashPrompt } from "./launching.js";
import { messagesSteps } from "./messages-steps.js";
import { readMessagesEvent } from "./messages-stream.js";
import { plainSchema } from "./plain-schema.js";

const BASE_ENV = {
  CLAUDE_CONFIG_DIR: SANDBOX.home,
  ANTHROPIC_BASE_URL: SANDBOX.baseUrl,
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
  // With --add-dir, this loads the repository's CLAUDE.md and none of its settings or hooks.
  CLAUDE_CODE_ADDITIONAL_DIRECTORIES_CLAUDE_MD: "1",
  CLAUDE_CODE_MAX_RETRIES: "4",
  API_TIMEOUT_MS: `${PATIENCE_MS}`,
  API_FORCE_IDLE_TIMEOUT: "0",
  CLAUDE_STREAM_IDLE_TIMEOUT_MS: `${PATIENCE_MS}`,
  CLAUDE_STREAM_FIRST_BYTE_TIMEOUT_MS: `${PATIENCE_MS}`,
};

/** Claude Code picks its window and features by the name, so a Claude model goes by its real one. */
function claudeName(model: ModelConfig): string | undefined {
  return "model_name" in model && /claude/i.test(model.model_name) ? model.model_name : undefined;
}

function modelEnv(model: ModelConfig, effort: string | undefined): Record<string, string> {
  if (claudeName(model)) {
    return {
      ...(model.context_window && { CLAUDE_CODE_MAX_CONTEXT_TOKENS: `${model.context_window}` }),
      ...(model.max_output_tokens && { CLAUDE_CODE_MAX_OUTPUT_TOKENS: `${model.max_output_tokens}` }),
    };
  }
  // For a name that it does not know, Claude Code would assume a window of a million tokens.
  const window = model.context_window ?? DEFAULT_WINDOW;
  return {
    CLAUDE_CODE_MAX_CONTEXT_TOKENS: `${window}`,
    CLAUDE_CODE_MAX_OUTPUT_TOKENS: `${outputLimit(model)}`,
    MAX_THINKING_TOKENS: "0",
    // It would also name an effort of its own, which a model that does not reason refuses.
    ...(effort === undefined && { CLAUDE_CODE_MODEL_CAPABILITIES: "-mid_conv_system,-effort" }),
  };
}

function launch(options: LaunchOptions): Launch {
  const { modelName, model, token, sessionId, resume, maxTurns, guide, effort, skill, schema } = options;
  return {
    argv: [
      `${SANDBOX.tools}/claude/claude`,
      ...["-p", "--output-format", "stream-json", "--verbose", "--permission-mode", "bypassPermissions"],
      ...["--tools", "Bash,Read,Edit,Write,Glob,Grep", "--strict-mcp-config"],
      ...(skill ? [] : ["--disable-slash-commands"]),
      ...["--setting-sources", "user", "--add-dir", SANDBOX.workspace],
      ...["--model", claudeName(model) ?? modelName, "--max-turns", `${maxTurns}`],
      ...[resume ? "--resume" : "--session-id", sessionId],
      ...(guide ? ["--append-system-prompt-file", `${SANDBOX.home}/guide.md`] : []),
      ...flag("--effort", effort),
      ...flag("--json-schema", schema && plainSchema(schema)),
    ],
    env: { ...BASE_ENV, ...modelEnv(model, effort), ANTHROPIC_API_KEY: token },
    homeFiles: {
      "CLAUDE.md": `@${SANDBOX.workspace}/AGENTS.md\n`,
      ...(guide && { "guide.md": guide }),
      ...skillFiles(skill),
    },
    sessionDir: "projects",
  };
}

export const claude: Agent = {
  efforts: () => ["low", "medium", "high", "xhigh", "max"],
  launch,
  framePrompt: slashPrompt,
  readEvent: readMessagesEvent,
  stepsOf: messagesSteps,
};
