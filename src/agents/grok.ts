import { EFFORTS } from "../config/reasoning-efforts.js";
import { SANDBOX_LAYOUT } from "../contract/internal/sandbox-paths.js";
import { arrayOrEmpty, type JsonObject, objectOrEmpty, parseObject } from "../util/json.js";
import type { Agent, AgentLaunch, AgentLaunchOptions } from "./agent.js";
import { contextWindowLimits } from "./context-window-limits.js";
import { asString } from "./event-fields.js";
import {
  COMMAND_TIMEOUT_MS,
  formatSlashSkillPrompt,
  formatToml,
  LONGEST_CLI_TIMEOUT_MS,
  launchInConfigDir,
  optionalFlag,
  preferredProtocol,
  providerModelName,
} from "./launch-helpers.js";
import { appendInstructionsScript } from "./repository-instructions.js";
import { isStreamJsonToolOutput, readStreamJsonEvent, readStreamJsonSteps } from "./stream-json-events.js";
import type { RawTranscriptStep } from "./transcript-steps.js";

/** Grok's own limit on a command's output. */
const USUAL_OUTPUT_BYTES = 20_000;
/** Grok compacts before the model has seen the latest result, and no setting limits what `read_file` returns. */
const LOWEST_THRESHOLD_PERCENT = 75;

/** Grok runs commands with a login shell's variables, whose PATH would put the system's programs before the project's. */
const KEEP_PATH = `export -p | grep '^export PATH=' > "$HOME/.profile"`;

function settings(options: AgentLaunchOptions): string {
  const protocol = preferredProtocol(options.model);
  const { window, outputTokens, compactAtTokens, toolResultBytes } = contextWindowLimits(options.model);
  return formatToml({
    disable_web_search: true,
    "cli.auto_update": false,
    "models.default": "box",
    "models.session_summary": "box",
    "model.box.model": providerModelName(options),
    "model.box.base_url": `${SANDBOX_LAYOUT.baseUrl}/v1`,
    "model.box.env_key": "AGENTBOX_TOKEN",
    "model.box.api_backend": protocol === "chat" ? "chat_completions" : protocol,
    "model.box.context_window": window,
    "session.auto_compact_threshold_percent": Math.max(
      LOWEST_THRESHOLD_PERCENT,
      Math.floor((100 * compactAtTokens) / window),
    ),
    "toolset.bash.output_byte_limit": Math.min(USUAL_OUTPUT_BYTES, toolResultBytes),
    // Messages must name a limit, and Grok's own is more than most models allow.
    "model.box.max_completion_tokens":
      protocol === "messages" || options.model.max_output_tokens ? outputTokens : undefined,
    "model.box.supports_reasoning_effort": options.effort !== undefined,
    // Without a list, Grok refuses all but `low` to `xhigh`.
    "model.box.reasoning_efforts": options.effort === undefined ? undefined : [options.effort],
    "model.box.inference_idle_timeout_secs": LONGEST_CLI_TIMEOUT_MS / 1000,
    "model.box.max_retries": 4,
    // Each of these two would be one more request with the whole context.
    "features.turn_summary": false,
    "features.title_refresh": false,
    // Its first pass is a request with the whole context, in the background.
    "features.two_pass_compaction": false,
    "features.remote_fetch": false,
    "features.telemetry": false,
    "features.backend_tools": false,
    "shell_environment_policy.exclude": ["AGENTBOX_TOKEN"],
    "shell_environment_policy.set.HOME": SANDBOX_LAYOUT.home,
    "session.load_envrc": false,
    "toolset.bash.timeout_secs": COMMAND_TIMEOUT_MS / 1000,
  });
}

function launch(options: AgentLaunchOptions): AgentLaunch {
  const { model, sessionId, resume, maxTurns, guide, effort, schema } = options;
  // Grok itself reads a repository's instructions only together with its hooks.
  const instructions = appendInstructionsScript(`${SANDBOX_LAYOUT.agentConfig}/AGENTS.md`, model);
  const argv = [
    `${SANDBOX_LAYOUT.tools}/grok/grok`,
    // Without --verbatim, a long prompt loses its middle.
    ...["--prompt-file", SANDBOX_LAYOUT.prompt, "--verbatim", "--always-approve", "--sandbox", "off", "-m", "box"],
    ...["--output-format", "streaming-messages-json", "--max-turns", `${maxTurns}`],
    ...["--tools", "run_terminal_cmd,read_file,search_replace,list_dir,grep"],
    ...["--disallowed-tools", "search_tool,use_tool,Agent"],
    ...[resume ? "--resume" : "--session-id", sessionId],
    ...optionalFlag("--effort", effort),
    ...optionalFlag("--json-schema", schema),
  ];
  const env = { GROK_HOME: SANDBOX_LAYOUT.agentConfig };
  const homeFiles = { "config.toml": settings(options), ...(guide && { "AGENTS.md": guide }) };
  return launchInConfigDir(options, { argv, env, homeFiles, sessionDir: "sessions" }, KEEP_PATH, instructions);
}

/** The text that the model received. Most tools put it under one key that names the outcome, such as `FileNotFound`. */
function toolResultText({ type, ...fields }: JsonObject): string | undefined {
  if (type === "Bash") return asString(fields.output_for_prompt)?.replace(/^exit: 0\n/, "");
  if (type === "GrepSearch") {
    const bytes = [...arrayOrEmpty(fields.stdout), ...arrayOrEmpty(fields.stderr)].filter(
      (byte) => typeof byte === "number",
    );
    return Buffer.from(bytes).toString();
  }
  const [outcome] = Object.values(fields);
  const { content, tool_output_for_prompt, message } = objectOrEmpty(outcome);
  return asString(outcome) ?? asString(content ?? tool_output_for_prompt ?? message);
}

/** Grok's events are Claude Code's, but a tool's result is JSON, and a command that fails is not marked as an error. */
function readSteps(event: JsonObject): RawTranscriptStep[] {
  return readStreamJsonSteps(event).map((step) => {
    const result = step.type === "result" ? parseObject(step.text) : undefined;
    if (!result) return step;
    const failed = step.failed || (result.type === "Bash" && (result.exit_code ?? 0) !== 0) || undefined;
    return { ...step, text: toolResultText(result) ?? step.text, failed };
  });
}

export const grokAgent: Agent = {
  efforts: () => [...EFFORTS],
  // --include-partial-messages would show the start, but at a line for each token it could use up limits.event_stream.
  reportsCommandsLate: true,
  smallestWindow: 16_000,
  launch,
  formatPrompt: formatSlashSkillPrompt,
  readEvent: readStreamJsonEvent,
  readSteps,
  isToolOutput: isStreamJsonToolOutput,
};
