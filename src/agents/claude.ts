import semver from "semver";
import type { ModelConfig } from "../config/models.js";
import { SANDBOX } from "../contract/internal/sandbox-paths.js";
import type { Agent, Launch, LaunchOptions } from "./agent.js";
import {
  afterShell,
  COMMAND_TIMEOUT_MS,
  configFiles,
  configPath,
  DEFAULT_WINDOW,
  flag,
  outputLimit,
  PATIENCE_MS,
  skillFiles,
  slashPrompt,
  USE_OWN_HOME,
} from "./launching.js";
import { messagesSteps } from "./messages-steps.js";
import { readMessagesEvent } from "./messages-stream.js";
import { plainSchema } from "./plain-schema.js";

const BASE_ENV = {
  CLAUDE_CONFIG_DIR: SANDBOX.agentConfig,
  CLAUDE_ENV_FILE: `${SANDBOX.agentConfig}/commands.sh`,
  BASH_DEFAULT_TIMEOUT_MS: `${COMMAND_TIMEOUT_MS}`,
  BASH_MAX_TIMEOUT_MS: `${PATIENCE_MS}`,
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
  CLAUDE_CODE_MAX_RETRIES: "4",
  API_TIMEOUT_MS: `${PATIENCE_MS}`,
  API_FORCE_IDLE_TIMEOUT: "0",
  CLAUDE_STREAM_IDLE_TIMEOUT_MS: `${PATIENCE_MS}`,
  CLAUDE_STREAM_FIRST_BYTE_TIMEOUT_MS: `${PATIENCE_MS}`,
};

/** The part of a launch that loads the repository's instructions, and none of its settings, hooks or skills. */
type Instructions = Omit<Launch, "sessionDir">;

/** Claude Code finds all instruction files itself, and looks for the project's settings in a folder that has none. */
const ALL_INSTRUCTIONS: Instructions = {
  argv: ["--setting-sources", "user,project", "--project-config-root", `${SANDBOX.agentConfig}/no-project`],
  env: {},
  homeFiles: configFiles({
    "no-project/.keep": "",
    "settings.json": JSON.stringify({
      pluginConfigs: { "agents-md@builtin": { options: { instructionFiles: "claude-md-and-agents-md" } } },
      // Set-up installed these, and the repository's authors did not write them.
      claudeMdExcludes: ["**/node_modules/**", "**/site-packages/**"],
    }),
  }),
};

/** The oldest version that is known to have --project-config-root. */
const ALL_INSTRUCTIONS_SINCE = "2.1.358";

/** For older versions: only the top folder's files. */
const TOP_INSTRUCTIONS: Instructions = {
  argv: ["--setting-sources", "user", "--add-dir", SANDBOX.workspace],
  env: { CLAUDE_CODE_ADDITIONAL_DIRECTORIES_CLAUDE_MD: "1" },
  homeFiles: configFiles({ "CLAUDE.md": `@${SANDBOX.workspace}/AGENTS.md\n` }),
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

function launch(options: LaunchOptions, instructions: Instructions): Launch {
  const { modelName, model, token, sessionId, resume, maxTurns, guide, effort, skill, schema } = options;
  return {
    argv: afterShell(USE_OWN_HOME, [
      `${SANDBOX.tools}/claude/claude`,
      ...["-p", "--output-format", "stream-json", "--verbose", "--permission-mode", "bypassPermissions"],
      ...["--tools", "Bash,Read,Edit,Write,Glob,Grep", "--strict-mcp-config"],
      ...(skill ? [] : ["--disable-slash-commands"]),
      ...instructions.argv,
      ...["--model", claudeName(model) ?? modelName, "--max-turns", `${maxTurns}`],
      ...[resume ? "--resume" : "--session-id", sessionId],
      ...(guide ? ["--append-system-prompt-file", `${SANDBOX.agentConfig}/guide.md`] : []),
      ...flag("--effort", effort),
      ...flag("--json-schema", schema && plainSchema(schema)),
    ]),
    env: { ...BASE_ENV, ...instructions.env, ...modelEnv(model, effort), ANTHROPIC_API_KEY: token },
    homeFiles: {
      ...instructions.homeFiles,
      ...configFiles({
        "commands.sh": `export HOME=${SANDBOX.home}\n`,
        ...(guide && { "guide.md": guide }),
        ...skillFiles(skill),
      }),
    },
    sessionDir: configPath("projects"),
  };
}

/** Claude Code in the version that the config names, or else the tested one. */
export function claudeAgent(version?: string): Agent {
  const isOld =
    version !== undefined && semver.satisfies(version, `<${ALL_INSTRUCTIONS_SINCE}`, { includePrerelease: true });
  return {
    efforts: () => ["low", "medium", "high", "xhigh", "max"],
    launch: (options) => launch(options, isOld ? TOP_INSTRUCTIONS : ALL_INSTRUCTIONS),
    framePrompt: slashPrompt,
    readEvent: readMessagesEvent,
    stepsOf: messagesSteps,
  };
}

export const claude: Agent = claudeAgent();
