import { findAgent } from "../../agents/index.js";
import { findModel } from "../../contract/config/lookup.js";
import type { Config, Limits } from "../../contract/config/schema.js";
import { AgentboxError } from "../../contract/errors.js";
import type { CheckRequest, StartRequest } from "../../contract/requests.js";
import { formatBytes, formatDuration, parseDurationMs } from "../../contract/units.js";
import type { AgentJob, CheckJob } from "../store/records.js";

const MAX_SUBJECT_CHARS = 72;

function refuse(sentence: string): never {
  throw new AgentboxError("invalid_request", sentence);
}

function timeoutMs(asked: string | undefined, defaultMs: number, { max_timeout: ceiling }: Limits): number {
  if (asked === undefined) return Math.min(defaultMs, ceiling);
  const ms = parseDurationMs(asked) || ceiling;
  if (ms > ceiling)
    refuse(`timeout ${asked} is over the ceiling of ${formatDuration(ceiling)}; ask for less, or for 0.`);
  return ms;
}

export function checkPromptSize(prompt: string, { prompt: maxBytes }: Limits): void {
  const bytes = Buffer.byteLength(prompt);
  if (bytes > maxBytes) {
    refuse(
      `The task is ${bytes} bytes, over the limit of ${formatBytes(maxBytes)}; commit large inputs and refer to them.`,
    );
  }
}

/** Applies the defaults and the limits to what a caller asked for. */
export function agentJob(config: Config, request: Omit<StartRequest, "prompt" | "repo_path">): AgentJob {
  const { limits } = config;
  const model = request.model ?? config.default_model;
  const ceiling = findModel(config, model).token_budget;
  findAgent(config, request.agent);
  const tokenBudget = request.token_budget ?? ceiling;
  if (tokenBudget > ceiling)
    refuse(`token_budget ${tokenBudget} is over the ${ceiling} that ${model} allows; ask for less.`);
  return {
    type: "agent",
    agent: request.agent,
    model,
    timeoutMs: timeoutMs(request.timeout, limits.timeout, limits),
    maxTurns: request.max_turns ?? limits.max_turns,
    tokenBudget,
    useGuide: request.use_executor_guide ?? true,
    env: request.env ?? {},
    keepWorkspace: request.keep_workspace ?? false,
  };
}

export function checkJob({ limits }: Config, request: CheckRequest): CheckJob {
  return {
    type: "check",
    command: request.command ?? refuse("command is required; give the shell command that runs the tests."),
    timeoutMs: timeoutMs(request.timeout, limits.check_timeout, limits),
    env: request.env ?? {},
  };
}

/** A commit subject: the label, or else the task's first line. */
export function subjectOf(label: string | undefined, prompt: string): string {
  const firstLine = /[^\s#][^\r\n]{0,500}/.exec(label ?? prompt)?.[0] ?? "";
  const chars = [...(firstLine.replace(/[\p{C}\s]+/gu, " ").trim() || "Delegated task")];
  return chars.length > MAX_SUBJECT_CHARS ? `${chars.slice(0, MAX_SUBJECT_CHARS - 1).join("")}…` : chars.join("");
}
