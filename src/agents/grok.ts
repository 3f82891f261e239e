import { nativeProtocols, type WireProtocol } from "../config/models.js";
import { SANDBOX } from "../contract/internal/sandbox-paths.js";
import type { Agent, Launch, LaunchOptions } from "./agent.js";
import { grokSteps } from "./grok-steps.js";
import { appendInstructions } from "./instructions.js";
import {
  afterShell,
  COMMAND_TIMEOUT_MS,
  configFiles,
  configPath,
  DEFAULT_WINDOW,
  flag,
  outputLimit,
  PATIENCE_MS,
  providerName,
  skillFiles,
  slashPrompt,
  toml,
  USE_OWN_HOME,
} from "./launching.js";
import { readMessagesEvent } from "./messages-stream.js";

const PROTOCOLS: WireProtocol[] = ["chat", "responses", "messages"];

/** Grok runs commands with a login shell's variables, whose PATH would put the system's programs before the project's. */
const KEEP_PATH = `export -p | grep '^export PATH=' > "$HOME/.profile"`;

function settings(options: LaunchOptions): string {
  const protocol = PROTOCOLS.find((each) => nativeProtocols(options.model).includes(each)) ?? "chat";
  const window = options.model.context_window ?? DEFAULT_WINDOW;
  return toml({
    disable_web_search: true,
    "cli.auto_update": false,
    "models.default": "box",
    "models.session_summary": "box",
    "model.box.model": providerName(options),
    "model.box.base_url": `${SANDBOX.baseUrl}/v1`,
    "model.box.env_key": "AGENTBOX_TOKEN",
    "model.box.api_backend": protocol === "chat" ? "chat_completions" : protocol,
    "model.box.context_window": window,
    // Messages must name a limit, and Grok's own is more than most models allow.
    "model.box.max_completion_tokens":
      protocol === "messages" || options.model.max_output_tokens ? outputLimit(options.model) : undefined,
    "model.box.supports_reasoning_effort": options.effort !== undefined,
    "model.box.inference_idle_timeout_secs": PATIENCE_MS / 1000,
    "model.box.max_retries": 4,
    // Each of these two would be one more request with the whole context.
    "features.turn_summary": false,
    "features.title_refresh": false,
    "features.remote_fetch": false,
    "features.telemetry": false,
    "features.backend_tools": false,
    "shell_environment_policy.exclude": ["AGENTBOX_TOKEN"],
    "shell_environment_policy.set.HOME": SANDBOX.home,
    "session.load_envrc": false,
    "toolset.bash.timeout_secs": COMMAND_TIMEOUT_MS / 1000,
  });
}

function launch(options: LaunchOptions): Launch {
  const { model, sessionId, resume, maxTurns, guide, effort, skill, schema } = options;
  // Grok itself reads a repository's instructions only together with its hooks.
  const instructions = appendInstructions(`${SANDBOX.agentConfig}/AGENTS.md`, model);
  return {
    argv: afterShell(`${USE_OWN_HOME}; ${KEEP_PATH}; ${instructions}`, [
      `${SANDBOX.tools}/grok/grok`,
      // Without --verbatim, a long prompt loses its middle.
      ...["--prompt-file", SANDBOX.prompt, "--verbatim", "--always-approve", "--sandbox", "off", "-m", "box"],
      ...["--output-format", "streaming-messages-json", "--max-turns", `${maxTurns}`],
      ...["--tools", "run_terminal_cmd,read_file,search_replace,list_dir,grep"],
      ...["--disallowed-tools", "search_tool,use_tool,Agent"],
      ...[resume ? "--resume" : "--session-id", sessionId],
      ...flag("--effort", effort),
      ...flag("--json-schema", schema),
    ]),
    env: { GROK_HOME: SANDBOX.agentConfig },
    homeFiles: configFiles({
      "config.toml": settings(options),
      ...(guide && { "AGENTS.md": guide }),
      ...skillFiles(skill),
    }),
    sessionDir: configPath("sessions"),
  };
}

export const grok: Agent = {
  efforts: () => ["low", "medium", "high", "xhigh"],
  // --include-partial-messages would show the start, but at a line for each token it could use up limits.event_stream.
  reportsCommandsLate: true,
  launch,
  framePrompt: slashPrompt,
  readEvent: readMessagesEvent,
  stepsOf: grokSteps,
};
