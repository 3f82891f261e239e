import { baseModelName, type ModelConfig } from "../config/models.js";
import type { FailureKind } from "../contract/errors.js";
import { SANDBOX_LAYOUT } from "../contract/internal/sandbox-paths.js";
import { arrayOrEmpty, type JsonObject, objectOrEmpty, parseJson } from "../util/json.js";
import type { Agent, AgentEventSummary, AgentLaunch, AgentLaunchOptions, AgentReportedOutcome } from "./agent.js";
import { asCount, asSessionId, asString, toJsonText } from "./event-fields.js";
import {
  filesUnderConfigDir,
  formatSlashSkillPrompt,
  LONGEST_CLI_TIMEOUT_MS,
  optionalFlag,
  providerModelName,
  withShellPrelude,
} from "./launch-helpers.js";
import { type RawTranscriptStep, textStepUnlessBlank, toolCallStep, toolResultStep } from "./transcript-steps.js";

const EFFORTS = ["low", "medium", "high", "xhigh", "max"];
const STAGING_DIR = `${SANDBOX_LAYOUT.agentConfig}/given`;

/**
 * All of `.gemini` is kept for a resume, and the guide and skills are read from there. So they are moved in at each
 * start, in place of whatever an earlier run left.
 */
const INSTALL_GUIDE_AND_SKILLS = `rm -rf ~/.gemini/GEMINI.md ~/.gemini/config/skills; [ -d ${STAGING_DIR} ] && cp -R ${STAGING_DIR}/* ~/.gemini/`;

/** agy refuses an effort other than the one in the model's name. */
function efforts(model: ModelConfig): string[] {
  const named = EFFORTS.filter((effort) => baseModelName(model)?.endsWith(`-${effort}`));
  return named.length > 0 ? named : EFFORTS;
}

function launch(options: AgentLaunchOptions): AgentLaunch {
  const { token, firstRun, sessionId, resume, guide, effort, skill, schema } = options;
  const model = providerModelName(options);
  return {
    argv: withShellPrelude(INSTALL_GUIDE_AND_SKILLS, [
      SANDBOX_LAYOUT.agy,
      ...["--input-format", "stream-json", "--output-format", "stream-json", "--dangerously-skip-permissions"],
      ...["--print-timeout", `${LONGEST_CLI_TIMEOUT_MS / 1000}s`, "--model", model],
      ...["--project", `agentbox-${firstRun}`, "--add-dir", SANDBOX_LAYOUT.workspace],
      ...(skill ? [] : ["--disable-slash-commands"]),
      ...optionalFlag("--conversation", resume ? sessionId : undefined),
      ...optionalFlag("--effort", effort),
      ...optionalFlag("--json-schema", schema),
    ]),
    env: {
      AGY_CLI_DISABLE_AUTO_UPDATE: "true",
      AGY_LLM_GATEWAY_URL: `${SANDBOX_LAYOUT.baseUrl}/v1`,
      AGY_LLM_GATEWAY_API_KEY: token,
      AGY_LLM_GATEWAY_WIRE_PROTOCOL: "openai",
      AGY_LLM_GATEWAY_MODELS: model,
      AGY_LLM_GATEWAY_TIER_PRO: model,
      AGY_LLM_GATEWAY_TIER_FLASH: model,
      AGY_LLM_GATEWAY_TIER_FLASH_LITE: model,
    },
    homeFiles: filesUnderConfigDir({
      ...(guide && { "given/GEMINI.md": guide }),
      ...(skill && { [`given/config/skills/${skill.name}/SKILL.md`]: skill.text }),
    }),
    // agy has no documented way to move this folder. The mount hides whatever set-up left there.
    sessionDir: ".gemini",
    printsToolOutput: true,
  };
}

const EVENTS = new Set(["init", "step_update", "heartbeat", "result"]);
const TIMEOUT_LINE = /(^|\n)Error: (timed out waiting for response|[^\n]*MCP[^\n]*(timed out|timeout))[^\n]*$/;
/** A longer answer that ends in a timeout line is only quoting one. */
const MAX_TIMEOUT_ANSWER_CHARS = 300;

const asText = (value: unknown): string | undefined => asString(value) ?? toJsonText(value);

function failed(kind: FailureKind, detail: string): AgentReportedOutcome {
  return { ok: false, kind, detail };
}

function readVerdict(result: JsonObject, { answer = "", structured }: AgentEventSummary): AgentReportedOutcome {
  const error = asText(result.error) ?? "";
  const reason = asString(result.finished_reason);
  const timedOut = (text: string): boolean => text.length < MAX_TIMEOUT_ANSWER_CHARS && TIMEOUT_LINE.test(text.trim());
  if (reason === "print_timeout" || timedOut(answer) || timedOut(error)) return failed("timeout", error || answer);
  if (result.status !== "SUCCESS" || (result.exit_code ?? 0) !== 0) return failed("agent_error", error);
  if (reason) return failed("agent_error", `agy ended early: ${reason}`);
  if (arrayOrEmpty(result.denied_actions).length > 0) {
    return failed("agent_error", `agy denied these actions: ${toJsonText(result.denied_actions)}`);
  }
  return answer.trim() || structured ? { ok: true } : failed("envelope_error", "agy gave an empty answer.");
}

/** Reads both forms: flat and keyed by `type`, or keyed by `event` with the fields under that name. */
function readEvent(previous: AgentEventSummary, event: JsonObject): AgentEventSummary | undefined {
  const name = asString(event.event ?? event.type) ?? "";
  if (!EVENTS.has(name)) return undefined;
  const fields = { ...event, ...objectOrEmpty(event[name]) };
  const summary = { ...previous, sessionId: previous.sessionId ?? asSessionId(fields.conversation_id) };
  // One prompt has one result, so the first counts.
  if (name !== "result" || summary.verdict) return summary;
  const answered = { ...summary, answer: asString(fields.response), structured: asText(fields.structured_output) };
  return { ...answered, verdict: readVerdict(fields, answered) };
}

/** agy explains its own timeout and a failed turn on stderr, at times with no result or exit code to match. */
function readStderr(summary: AgentEventSummary, stderr: string): AgentEventSummary {
  const timeout = /^\[agy\] print timeout after.*/m.exec(stderr)?.[0];
  if (timeout) return { ...summary, verdict: failed("timeout", timeout) };
  const line = [...stderr.matchAll(/^AGY_ERROR: (.*)/gm)].at(-1)?.[1];
  if (!line || summary.verdict?.ok || summary.verdict?.kind === "timeout") return summary;
  const { status, error_code: code, retryable } = objectOrEmpty(parseJson(line));
  const fromModel = retryable === true || Number(code) >= 400 || status === "RESOURCE_EXHAUSTED";
  return { ...summary, verdict: failed(fromModel ? "server" : "agent_error", line) };
}

function toolSteps(fields: JsonObject): RawTranscriptStep[] {
  const info = objectOrEmpty(fields.tool_info);
  const id = asCount(fields.step_index)?.toString();
  if (fields.state === "ACTIVE") return [toolCallStep(fields.tool_name ?? info.name, info.parameters, id)];
  const text = asText(fields.error ?? info.error ?? info.output ?? info.result);
  return [{ ...toolResultStep(text, id, fields.state !== "DONE"), tool: asString(fields.tool_name) }];
}

/** Reads the steps in both forms of agy's events. Its text arrives in pieces. */
function readSteps(event: JsonObject): RawTranscriptStep[] {
  const name = event.event ?? event.type;
  if (name !== "step_update" && name !== "result") return [];
  const fields = { ...event, ...objectOrEmpty(event[name]) };
  if (name === "result") return textStepUnlessBlank("error", asText(fields.error));
  if (fields.step_type === "tool") return toolSteps(fields);
  if (asString(fields.action)) return [toolCallStep(fields.action, undefined, undefined)];
  const text = fields.step_type === "agent_response" && asString(fields.text_delta);
  return text ? [{ type: "say", text, piece: true }] : [];
}

export const antigravityAgent: Agent = {
  efforts,
  lacksTurnLimit: true,
  launch,
  formatPrompt: (task, skill) =>
    `${JSON.stringify({ event: "user", message: { content: formatSlashSkillPrompt(task, skill) } })}\n`,
  readEvent,
  readSteps,
  isToolOutput: (event) => (objectOrEmpty(event.step_update).step_type ?? event.step_type) === "tool",
  readStderr,
};
