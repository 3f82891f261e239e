import { SANDBOX } from "../contract/internal/sandbox-paths.js";
import { objectOf } from "../util/json.js";
import type { Agent, Launch, LaunchOptions, Reading } from "./agent.js";
import { codexSteps } from "./codex-steps.js";
import { sessionIdOf, textOf } from "./events.js";
import { appendInstructions } from "./instructions.js";
import {
  afterShell,
  COMMAND_TIMEOUT_MS,
  configFiles,
  configPath,
  DEFAULT_WINDOW,
  flag,
  PATIENCE_MS,
  providerName,
  skillFiles,
  toml,
  USE_OWN_HOME,
} from "./launching.js";

function settings(options: LaunchOptions): string {
  const name = providerName(options);
  return toml({
    model: name,
    // The built-in provider would try WebSockets first.
    model_provider: "agentbox",
    model_reasoning_effort: options.effort,
    model_context_window: options.model.context_window ?? (/^gpt-\d/.test(name) ? undefined : DEFAULT_WINDOW),
    web_search: "disabled",
    check_for_update_on_startup: false,
    // A login shell would reset PATH.
    allow_login_shell: false,
    // Codex would read only the top folder's AGENTS.md, cut at 32 KiB. Ours holds that and the others.
    project_doc_max_bytes: 0,
    // A command is never cut, but each wait for it costs a turn, so the model may wait long.
    background_terminal_max_timeout: COMMAND_TIMEOUT_MS,
    "model_providers.agentbox.name": "agentbox",
    "model_providers.agentbox.base_url": `${SANDBOX.baseUrl}/v1`,
    "model_providers.agentbox.env_key": "AGENTBOX_TOKEN",
    "model_providers.agentbox.wire_api": "responses",
    // The two multiply.
    "model_providers.agentbox.request_max_retries": 1,
    "model_providers.agentbox.stream_max_retries": 3,
    "model_providers.agentbox.stream_idle_timeout_ms": PATIENCE_MS,
    "analytics.enabled": false,
    "agents.enabled": false,
    "features.plugins": false,
    "features.apps": false,
    "features.goals": false,
    "features.image_generation": false,
    "features.unbounded_connection_retries": false,
    "skills.bundled.enabled": false,
    "shell_environment_policy.exclude": ["AGENTBOX_TOKEN"],
    "shell_environment_policy.set.HOME": SANDBOX.home,
  });
}

function launch(options: LaunchOptions): Launch {
  const { model, sessionId, resume, guide, skill, schema } = options;
  return {
    argv: afterShell(`${USE_OWN_HOME}; ${appendInstructions(`${SANDBOX.agentConfig}/AGENTS.md`, model)}`, [
      ...[`${SANDBOX.tools}/codex/bin/codex`, "exec", ...(resume ? ["resume"] : [])],
      // Its own sandbox needs user namespaces, which ours denies.
      ...["--json", "--skip-git-repo-check", "--dangerously-bypass-approvals-and-sandbox"],
      ...flag("--output-schema", schema && `${SANDBOX.agentConfig}/schema.json`),
      ...(resume ? [sessionId] : []),
      "-",
    ]),
    env: { CODEX_HOME: SANDBOX.agentConfig },
    homeFiles: configFiles({
      "config.toml": settings(options),
      ...(guide && { "AGENTS.md": guide }),
      ...(schema && { "schema.json": schema }),
      ...skillFiles(skill),
    }),
    sessionDir: configPath("sessions"),
  };
}

/** `error` events and items are retry notices and warnings: only the turn's end says how it went. */
function readEvent(reading: Reading, event: Record<string, unknown>): Reading | undefined {
  switch (event.type) {
    case "thread.started":
      return { ...reading, sessionId: reading.sessionId ?? sessionIdOf(event.thread_id) };
    case "item.completed": {
      const { type, text } = objectOf(event.item);
      return type === "agent_message" ? { ...reading, answer: textOf(text) ?? reading.answer } : reading;
    }
    case "turn.completed":
      return reading.answer === undefined
        ? { ...reading, verdict: { ok: false, kind: "envelope_error", detail: "The turn ended with no answer." } }
        : { ...reading, verdict: { ok: true } };
    case "turn.failed":
    case "turn.aborted": {
      const detail = textOf(objectOf(event.error).message) ?? "";
      return { ...reading, verdict: { ok: false, kind: "agent_error", detail } };
    }
    default:
      return typeof event.type === "string" ? reading : undefined;
  }
}

export const codex: Agent = {
  efforts: () => ["none", "minimal", "low", "medium", "high", "xhigh"],
  lacksTurnLimit: true,
  maxPromptChars: 1_048_576,
  launch,
  // The link picks our copy: a bare name is ignored when the repository has a skill of that name too.
  framePrompt: (task, skill) =>
    skill ? `[$${skill}](${SANDBOX.agentConfig}/skills/${skill}/SKILL.md)\n${task}` : task,
  readEvent,
  stepsOf: codexSteps,
};
