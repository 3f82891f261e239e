import { findModel } from "../../config/lookup.js";
import type { Config, Limits } from "../../config/schema.js";
import {
  AUTO_CHECKS,
  type CheckRequest,
  type ContinueRequest,
  type StartRequest,
} from "../../contract/public/requests.js";
import { formatBytes, formatDuration, parseDurationMs } from "../../util/units.js";
import { resolveCheckCommand } from "../projects/plan-project.js";
import type { AgentAndModel, AgentJob, CheckJob, ProjectSettings, RetryStrategy } from "../store/records.js";
import { throwInvalidRequest } from "./invalid-request.js";
import { modelsInStrategy } from "./retry-strategy.js";

const MAX_SUBJECT_CHARS = 72;

function timeoutMs(asked: string | undefined, defaultMs: number, { max_timeout: ceiling }: Limits): number {
  if (asked === undefined) return Math.min(defaultMs, ceiling);
  const ms = parseDurationMs(asked) || ceiling;
  if (ms > ceiling)
    throwInvalidRequest(`timeout ${asked} is over the ceiling of ${formatDuration(ceiling)}; ask for less, or for 0.`);
  return ms;
}

/** All models of a task share one budget, which none of them may pass. */
function tokenBudget(config: Config, strategy: RetryStrategy, asked: number | undefined, inherited?: number): number {
  let budget = asked ?? inherited ?? Number.POSITIVE_INFINITY;
  for (const model of modelsInStrategy(strategy)) {
    const ceiling = findModel(config, model).token_budget;
    if (asked && asked > ceiling)
      throwInvalidRequest(`token_budget ${asked} is over the ${ceiling} that ${model} allows; ask for less.`);
    budget = Math.min(budget, ceiling);
  }
  return budget;
}

export function assertPromptSize(prompt: string, { prompt: maxBytes }: Limits): void {
  const bytes = Buffer.byteLength(prompt);
  if (bytes > maxBytes) {
    throwInvalidRequest(
      `The task is ${bytes} bytes, over the limit of ${formatBytes(maxBytes)}; commit large inputs and refer to them.`,
    );
  }
}

/** Applies the defaults and the limits to what a caller asked for. */
export function buildAgentJob(
  config: Config,
  request: Omit<StartRequest, "prompt" | "repo_path">,
  strategy: RetryStrategy,
): AgentJob {
  const { limits } = config;
  return {
    type: "agent",
    ...(strategy.attempts[0] as AgentAndModel),
    timeoutMs: timeoutMs(request.timeout, limits.timeout, limits),
    maxTurns: request.max_turns ?? limits.max_turns,
    tokenBudget: tokenBudget(config, strategy, request.token_budget),
    maxCostUsd: request.max_cost_usd,
    useGuide: request.use_executor_guide ?? true,
    effort: request.reasoning_effort,
    schema: request.json_schema && JSON.stringify(request.json_schema),
    role: request.role,
    env: request.env ?? {},
    pythonEnv: request.python_env,
    keepWorkspace: request.keep_workspace ?? false,
  };
}

/** The last job with the limits that the follow-up overrides, checked against the current config. */
export function buildFollowUpJob(
  config: Config,
  last: AgentJob,
  request: ContinueRequest,
  strategy: RetryStrategy,
): AgentJob {
  const { limits } = config;
  return {
    ...last,
    ...strategy.attempts[0],
    role: undefined,
    skill: undefined,
    schema: request.json_schema ? JSON.stringify(request.json_schema) : last.schema,
    timeoutMs: timeoutMs(request.timeout, last.timeoutMs, limits),
    maxTurns: request.max_turns ?? last.maxTurns,
    tokenBudget: tokenBudget(config, strategy, request.token_budget, last.tokenBudget),
    maxCostUsd: request.max_cost_usd ?? last.maxCostUsd,
  };
}

export function buildCheckJob(
  { limits }: Config,
  request: Omit<CheckRequest, "branch">,
  project?: ProjectSettings,
): CheckJob {
  return {
    type: "check",
    command: resolveCheckCommand(request.command ?? AUTO_CHECKS, project),
    timeoutMs: timeoutMs(request.timeout, limits.check_timeout, limits),
    env: request.env ?? {},
    pythonEnv: request.python_env,
  };
}

/** A commit subject: the label, or else the task's first line. */
export function commitSubject(label: string | undefined, prompt: string): string {
  const firstLine = /[^\s#][^\r\n]{0,500}/.exec(label ?? prompt)?.[0] ?? "";
  const chars = [...(firstLine.replace(/[\p{C}\s]+/gu, " ").trim() || "Delegated task")];
  return chars.length > MAX_SUBJECT_CHARS ? `${chars.slice(0, MAX_SUBJECT_CHARS - 1).join("")}…` : chars.join("");
}
