import { findAgent } from "../../agents/find-agent.js";
import { EFFORTS, isEffort } from "../../config/reasoning-efforts.js";
import type { Config, Limits } from "../../config/schema.js";
import { assertCostLimitHasPrice, findModel, resolveModelDisplayName } from "../../config/user-and-model-lookup.js";
import type { ContinueRequest, StartRequest } from "../../contract/public/requests.js";
import { AUTO_CHECKS_KEYWORD, type CheckRequest } from "../../contract/public/requests.js";
import { formatBytes, formatDuration, parseDurationMs } from "../../util/units.js";
import { remainingEscalations } from "../lifecycle/follow-up-start.js";
import { projectTestReport, resolveCheckCommand } from "../projects/resolve-project-settings.js";
import type { LauncherClient } from "../rpc-clients.js";
import type { AgentRun } from "../store/attempt-rounds.js";
import type { AgentAndModel, AgentJob, AttemptStrategy, CheckJob, ProjectSettings } from "../store/records.js";
import { throwInvalidRequest } from "./invalid-request.js";

/** Each round has a line in the result, whose size is limited. */
const MAX_ROUNDS = 32;
/** Twice the longest line, so that the lines leave half of a result for the rest. */
const RESULT_CHARS_PER_ROUND = 1400;
const MAX_TITLE_CHARS = 72;

/** What a new task asks for. The project's own checks are added once its repository has been read. */
export function buildAttemptStrategy(config: Config, request: StartRequest): AttemptStrategy {
  const { attempts = 1 } = request;
  const listed: Partial<AgentAndModel>[] =
    typeof attempts === "number" ? Array(attempts).fill({}) : (attempts as AgentAndModel[]);
  return {
    checks: request.checks || undefined,
    checkTimeoutMs: config.limits.check_timeout,
    protect: request.protect ?? [],
    repair: request.repair ?? 0,
    escalate: (request.escalate ?? []).map((model) => resolveModelDisplayName(config, model)),
    attempts: listed.map(({ agent = request.agent, model = request.model ?? config.default_model }) => ({
      agent,
      model: resolveModelDisplayName(config, model),
    })),
    firstPass: request.first_pass ?? false,
  };
}

type TestOptions = Pick<AttemptStrategy, "testReport" | "allowBaseFailures">;

/** How the tests of `checks` are judged. An option that could have no effect is refused, unless it is only a default. */
export function resolveTestOptions(
  request: Pick<StartRequest, "test_report" | "allow_base_failures">,
  checks: string | undefined,
  defaults: TestOptions,
): TestOptions {
  if (checks === undefined) {
    const useless = request.test_report ? "test_report" : request.allow_base_failures && "allow_base_failures";
    if (useless) throwNeedsChecks(useless);
    return { testReport: undefined, allowBaseFailures: undefined };
  }
  const testReport = request.test_report ?? defaults.testReport;
  if (testReport === false && request.allow_base_failures)
    throwInvalidRequest("allow_base_failures needs the results of single tests, so test_report cannot be false.");
  const allowBaseFailures = request.allow_base_failures ?? defaults.allowBaseFailures;
  return { testReport, allowBaseFailures: testReport === false ? undefined : allowBaseFailures };
}

function throwNeedsChecks(option: string): never {
  throwInvalidRequest(`${option} needs checks; give the command or auto, or commit it as checks in .agentbox.yaml.`);
}

/** A follow-up goes on with the chosen run's agent, its model or a new one, and the escalations that lie beyond that. */
export function buildFollowUpStrategy(
  config: Config,
  last: AttemptStrategy,
  run: AgentRun,
  request: ContinueRequest,
): AttemptStrategy {
  const { job } = run;
  const model = request.model === undefined ? undefined : resolveModelDisplayName(config, request.model);
  const asked = request.checks ? resolveCheckCommand(request.checks, job.project) : undefined;
  const checks = request.checks === undefined ? last.checks : asked;
  const wasProjectReport = last.testReport === projectTestReport(last.checks, job.project);
  const inherited = {
    testReport: wasProjectReport ? projectTestReport(checks, job.project) : last.testReport,
    allowBaseFailures: last.allowBaseFailures ?? job.project?.allowBaseFailures,
  };
  return {
    ...last,
    checks,
    ...resolveTestOptions(request, checks, inherited),
    protect: request.protect ?? last.protect,
    repair: request.repair ?? (request.checks === false ? 0 : last.repair),
    escalate: remainingEscalations(last, run, model),
    attempts: [{ agent: job.agent, model: model ?? job.model }],
  };
}

export function modelsInStrategy({ attempts, escalate }: AttemptStrategy): string[] {
  return [...new Set([...attempts.map(({ model }) => model), ...escalate])];
}

/** Refuses a task up front if any of its later rounds could not run. */
export function assertValidStrategy(
  config: Config,
  strategy: AttemptStrategy,
  job: AgentJob,
  prompt: string,
  skill?: string,
): void {
  const { attempts, escalate, repair } = strategy;
  const rounds = attempts.length * (repair + 1) * (escalate.length + 1);
  const limit = Math.min(MAX_ROUNDS, Math.floor(config.limits.result_chars / RESULT_CHARS_PER_ROUND));
  if (rounds > limit) {
    throwInvalidRequest(
      `attempts, repair and escalate allow ${rounds} rounds together, and the limit is ${limit}; ask for fewer.`,
    );
  }
  for (const { agent, model: first } of attempts) {
    findAgent(config, agent);
    for (const model of [first, ...escalate]) {
      findModel(config, model);
      assertCostLimitHasPrice(config, model, job.maxCostUsd);
      assertAgentSupportsJob(config, { ...job, agent, model }, prompt, skill);
    }
  }
}

/** Refuses a batch's ceiling in dollars if one of these models could spend without being counted. */
export function assertCeilingHasPrices(config: Config, models: string[], maxCostUsd: number | undefined): void {
  for (const model of models) assertCostLimitHasPrice(config, model, maxCostUsd, "batch_");
}

export function assertRepairHasChecks({ repair, checks }: AttemptStrategy): void {
  if (repair > 0 && checks === undefined) throwNeedsChecks("repair");
}

/** The attempts with each agent's version, once the launcher has said that it can start them all. */
export async function addAgentVersions(launcher: LauncherClient, attempts: AgentAndModel[]): Promise<AgentAndModel[]> {
  const agents = [...new Set(attempts.map(({ agent }) => agent))];
  const answers = await Promise.all(agents.map((agent) => launcher("check_agent", { agent })));
  return attempts.map((pairing) => {
    const answer = answers[agents.indexOf(pairing.agent)];
    return { ...pairing, agentVersion: answer?.version, builtIn: answer?.built_in };
  });
}

/** Refuses a job that asks of its agent what the agent cannot do. */
function assertAgentSupportsJob(config: Config, job: AgentJob, prompt: string, skill?: string): void {
  const agent = findAgent(config, job.agent);
  if (job.effort !== undefined) {
    if (agent.efforts(findModel(config, job.model)).length === 0)
      throwInvalidRequest(`${job.agent} does not support reasoning_effort; leave it out.`);
    if (!isEffort(job.effort)) throwInvalidRequest(`reasoning_effort must be one of: ${EFFORTS.join(", ")}.`);
  }
  if (skill !== undefined && !agent.readEvent)
    throwInvalidRequest(`${job.agent} does not support skill; leave it out.`);
  // The CLIs hand the schema to the model's API, which takes no other root.
  if (job.schema && agent.readEvent && JSON.parse(job.schema).type !== "object") {
    throwInvalidRequest(`json_schema for ${job.agent} must have "type": "object"; put the value in a property.`);
  }
  if (agent.maxPromptChars && agent.formatPrompt(prompt, skill).length > agent.maxPromptChars) {
    throwInvalidRequest(
      `${job.agent} takes at most ${agent.maxPromptChars} characters; commit large inputs and refer to them.`,
    );
  }
}

function timeoutMs(asked: string | undefined, defaultMs: number, { max_timeout: ceiling }: Limits): number {
  if (asked === undefined) return Math.min(defaultMs, ceiling);
  const ms = parseDurationMs(asked) || ceiling;
  if (ms > ceiling)
    throwInvalidRequest(`timeout ${asked} is over the ceiling of ${formatDuration(ceiling)}; ask for less, or for 0.`);
  return ms;
}

/** All models of a task share one budget, which none of them may pass. */
function tokenBudget(config: Config, strategy: AttemptStrategy, asked: number | undefined, inherited?: number): number {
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
export function buildAgentJob(config: Config, request: StartRequest, strategy: AttemptStrategy): AgentJob {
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
  strategy: AttemptStrategy,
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
  const command = resolveCheckCommand(request.command ?? AUTO_CHECKS_KEYWORD, project);
  return {
    type: "check",
    command,
    testReport: request.test_report ?? projectTestReport(command, project),
    timeoutMs: timeoutMs(request.timeout, limits.check_timeout, limits),
    env: request.env ?? {},
    pythonEnv: request.python_env,
  };
}

/** The title of a task's pull request: the label, or else the task's first line. */
export function taskTitle(label: string | undefined, prompt: string): string {
  const firstLine = /[^\s#][^\r\n]{0,500}/.exec(label ?? prompt)?.[0] ?? "";
  const chars = [...(firstLine.replace(/[\p{C}\s]+/gu, " ").trim() || "Delegated task")];
  return chars.length > MAX_TITLE_CHARS ? `${chars.slice(0, MAX_TITLE_CHARS - 1).join("")}…` : chars.join("");
}
