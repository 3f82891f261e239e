import { SANDBOX_LAYOUT } from "../contract/internal/sandbox-paths.js";
import { arrayOrEmpty, type JsonObject, objectOrEmpty } from "../util/json.js";
import type { Agent, AgentEventSummary, AgentLaunch, AgentLaunchOptions } from "./agent.js";
import { codexCatalog, isKnownToCodex } from "./codex-model-catalog.js";
import { contextWindowLimits } from "./context-window-limits.js";
import { asSessionId, asString } from "./event-fields.js";
import {
  COMMAND_TIMEOUT_MS,
  formatToml,
  isOlderThan,
  LONGEST_CLI_TIMEOUT_MS,
  launchInConfigDir,
  optionalFlag,
  providerModelName,
} from "./launch-helpers.js";
import { appendInstructionsScript } from "./repository-instructions.js";
import { type RawTranscriptStep, textStepUnlessBlank, toolResultStep } from "./transcript-steps.js";

/** The oldest version that is known to read our catalogue. Older ones also know other models themselves. */
const CATALOG_SINCE = "0.177.3";
/** Codex's own limit on a tool's result. It counts four bytes as a token. */
const USUAL_RESULT_TOKENS = 10_000;

function windowSettings({ model }: AgentLaunchOptions): Record<string, number> {
  const { window, compactAtTokens, toolResultBytes } = contextWindowLimits(model);
  return {
    model_context_window: window,
    model_auto_compact_token_limit: compactAtTokens,
    tool_output_token_limit: Math.min(USUAL_RESULT_TOKENS, Math.floor(toolResultBytes / 4)),
  };
}

function settings(options: AgentLaunchOptions, hasCatalog: boolean): string {
  const name = providerModelName(options);
  const knowsWindow = options.model.context_window === undefined && /^gpt-\d/.test(name);
  return formatToml({
    model: name,
    // The built-in provider would try WebSockets first.
    model_provider: "agentbox",
    model_reasoning_effort: options.effort,
    model_catalog_json: hasCatalog ? `${SANDBOX_LAYOUT.agentConfig}/catalog.json` : undefined,
    ...(!knowsWindow && windowSettings(options)),
    web_search: "disabled",
    check_for_update_on_startup: false,
    // A login shell would reset PATH.
    allow_login_shell: false,
    // Codex would read only the top folder's AGENTS.md, cut at 32 KiB. Ours holds that and the others.
    project_doc_max_bytes: 0,
    // A command is never cut, but each wait for it costs a turn, so the model may wait long.
    background_terminal_max_timeout: COMMAND_TIMEOUT_MS,
    "model_providers.agentbox.name": "agentbox",
    "model_providers.agentbox.base_url": `${SANDBOX_LAYOUT.baseUrl}/v1`,
    "model_providers.agentbox.env_key": "AGENTBOX_TOKEN",
    "model_providers.agentbox.wire_api": "responses",
    // These two retry counts multiply.
    "model_providers.agentbox.request_max_retries": 1,
    "model_providers.agentbox.stream_max_retries": 3,
    "model_providers.agentbox.stream_idle_timeout_ms": LONGEST_CLI_TIMEOUT_MS,
    "analytics.enabled": false,
    "agents.enabled": false,
    "features.plugins": false,
    "features.apps": false,
    "features.goals": false,
    "features.image_generation": false,
    "features.unbounded_connection_retries": false,
    "skills.bundled.enabled": false,
    "shell_environment_policy.exclude": ["AGENTBOX_TOKEN"],
    "shell_environment_policy.set.HOME": SANDBOX_LAYOUT.home,
  });
}

function launch(options: AgentLaunchOptions, readsCatalog: boolean): AgentLaunch {
  const { model, sessionId, resume, guide, schema } = options;
  const name = providerModelName(options);
  const hasCatalog = readsCatalog && !isKnownToCodex(name);
  const instructions = appendInstructionsScript(`${SANDBOX_LAYOUT.agentConfig}/AGENTS.md`, model);
  const argv = [
    ...[`${SANDBOX_LAYOUT.tools}/codex/bin/codex`, "exec", ...(resume ? ["resume"] : [])],
    // Its own sandbox needs user namespaces, which ours denies.
    ...["--json", "--skip-git-repo-check", "--dangerously-bypass-approvals-and-sandbox"],
    ...optionalFlag("--output-schema", schema && `${SANDBOX_LAYOUT.agentConfig}/schema.json`),
    ...(resume ? [sessionId] : []),
    "-",
  ];
  const env = { CODEX_HOME: SANDBOX_LAYOUT.agentConfig };
  const homeFiles = {
    "config.toml": settings(options, hasCatalog),
    ...(hasCatalog && { "catalog.json": codexCatalog(model, name) }),
    ...(guide && { "AGENTS.md": guide }),
    ...(schema && { "schema.json": schema }),
  };
  return launchInConfigDir(options, { argv, env, homeFiles, sessionDir: "sessions" }, instructions);
}

/** `error` events and items are retry notices and warnings: only the turn's end says how it went. */
function readEvent(summary: AgentEventSummary, event: JsonObject): AgentEventSummary | undefined {
  switch (event.type) {
    case "thread.started":
      return { ...summary, sessionId: summary.sessionId ?? asSessionId(event.thread_id) };
    case "item.completed": {
      const { type, text } = objectOrEmpty(event.item);
      return type === "agent_message" ? { ...summary, answer: asString(text) ?? summary.answer } : summary;
    }
    case "turn.completed":
      return summary.answer === undefined
        ? { ...summary, verdict: { ok: false, kind: "envelope_error", detail: "The turn ended with no answer." } }
        : { ...summary, verdict: { ok: true } };
    case "turn.failed":
    case "turn.aborted": {
      const detail = asString(objectOrEmpty(event.error).message) ?? "";
      return { ...summary, verdict: { ok: false, kind: "agent_error", detail } };
    }
    default:
      return typeof event.type === "string" ? summary : undefined;
  }
}

/** Codex reports a command with the shell around it. That is taken off where the quoting is plain. */
function unwrapShellCommand(line: string): string {
  const match = /^\S*sh -l?c (?:'([^']*)'|"([^"\\]*)"|([^\s'"]+))$/.exec(line);
  return match?.[1] ?? match?.[2] ?? match?.[3] ?? line;
}

function completedSteps(item: JsonObject): RawTranscriptStep[] {
  const failed = item.status !== "completed";
  switch (item.type) {
    case "agent_message":
      return textStepUnlessBlank("say", item.text);
    case "reasoning":
      return textStepUnlessBlank("think", item.text);
    case "error":
      return textStepUnlessBlank("error", item.message);
    case "command_execution":
      return [toolResultStep(asString(item.aggregated_output), item.id, failed)];
    case "file_change": {
      const paths = arrayOrEmpty(item.changes).flatMap((change) => asString(objectOrEmpty(change).path) ?? []);
      return [
        { type: "call", action: "edit", tool: item.type, call_id: asString(item.id), text: paths.join("\n") },
        toolResultStep("", item.id, failed),
      ];
    }
    default:
      return [];
  }
}

function readSteps(event: JsonObject): RawTranscriptStep[] {
  const item = objectOrEmpty(event.item);
  switch (event.type) {
    case "item.started": {
      if (item.type !== "command_execution") return [];
      const text = unwrapShellCommand(asString(item.command) ?? "");
      return [{ type: "call", action: "run", tool: item.type, call_id: asString(item.id), text }];
    }
    case "item.completed":
      return completedSteps(item);
    case "error":
      return textStepUnlessBlank("error", event.message);
    case "turn.failed":
    case "turn.aborted":
      return textStepUnlessBlank("error", objectOrEmpty(event.error).message);
    default:
      return [];
  }
}

const TOOL_ITEMS = new Set<unknown>(["command_execution", "file_change", "mcp_tool_call"]);

/** Codex in the version that the config names, or else the tested one. */
export function createCodexAgent(version?: string): Agent {
  const readsCatalog = !isOlderThan(version, CATALOG_SINCE);
  return {
    efforts: () => ["none", "minimal", "low", "medium", "high", "xhigh", "max"],
    lacksTurnLimit: true,
    smallestWindow: 16_000,
    maxPromptChars: 1_048_576,
    launch: (options) => launch(options, readsCatalog),
    // The link picks our copy: a bare name is ignored when the repository has a skill of that name too.
    formatPrompt: (task, skill) =>
      skill ? `[$${skill}](${SANDBOX_LAYOUT.agentConfig}/skills/${skill}/SKILL.md)\n${task}` : task,
    readEvent,
    readSteps,
    isToolOutput: ({ item }) => TOOL_ITEMS.has(objectOrEmpty(item).type),
  };
}

export const codexAgent: Agent = createCodexAgent();
