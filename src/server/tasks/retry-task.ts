import { readFileSync } from "node:fs";
import { AgentboxError, hasCode } from "../../contract/errors.js";
import type { RetryRequest, StartRequest } from "../../contract/public/requests.js";
import type { ApiCall } from "../access/caller.js";
import type { AgentJob, AttemptStrategy, Invocation } from "../store/records.js";
import { UNTRUSTED_ISSUE_AUTHOR_WARNING } from "./admit-publishing.js";
import { findRequestedInvocation } from "./find-invocation.js";
import { startIdempotently } from "./idempotency.js";
import { type AdmissionDeps, prepareTaskStart } from "./validate-and-start.js";

/** What a task's first prompt asked for, except to be published. Another model gets its own token budget, since it may allow less. */
function rebuildOptions(first: Invocation, model: string | undefined): Omit<StartRequest, "prompt"> {
  const job = first.job as AgentJob;
  const { checks, testReport, allowBaseFailures, protect, repair, escalate, attempts, firstPass } =
    first.strategy as AttemptStrategy;
  const ofChanges = {
    checks: checks ?? (false as const),
    test_report: testReport,
    allow_base_failures: allowBaseFailures,
    protect,
    repair,
    first_pass: firstPass,
    keep_workspace: job.keepWorkspace,
    attempts: attempts.map((pair) => ({ agent: pair.agent, model: model ?? pair.model })),
  };
  return {
    ...{ agent: job.agent, model: model ?? job.model, label: first.label, role: job.role, skill: job.skill?.name },
    ...{ timeout: `${Math.ceil(job.timeoutMs / 1000)}s`, max_turns: job.maxTurns, max_cost_usd: job.maxCostUsd },
    token_budget: model === undefined ? job.tokenBudget : undefined,
    escalate: escalate.filter((name) => name !== model),
    ...{ reasoning_effort: job.effort, use_executor_guide: job.useGuide, env: job.env, python_env: job.pythonEnv },
    json_schema: job.schema && JSON.parse(job.schema),
    ...(job.readOnly ? { read_only: true } : ofChanges),
  };
}

/** Starts a task afresh, with a new handle and the first prompt's text and options. The old task stays as it is. */
export function retryTask(deps: AdmissionDeps, call: ApiCall, request: RetryRequest): Promise<Invocation> {
  const { store, layout } = deps;
  return startIdempotently(deps, call.user, request, async (idempotency) => {
    const { handle, state, tryKey } = findRequestedInvocation(store, call, { handle: request.handle });
    const [first] = store.invocationsOf(handle) as [Invocation];
    const refuse = (why: string, cause?: unknown): never => {
      throw new AgentboxError("wrong_state", `${handle} ${why}.`, { cause });
    };
    if (state === "running") refuse("is still running; cancel it first, or redirect it with a follow-up");
    if (tryKey) refuse("is a try of an evaluation; run the evaluation again instead");
    if (first.needs) refuse("needs other tasks; run its batch again with retry_failed");
    const { repository, base, trusted, localOnly } = store.conversations.get(handle);
    const { mirror, work_tree } = repository;
    const place = mirror?.source === "url" ? { repo_url: mirror.name } : { repo_path: mirror?.name ?? work_tree };
    // A task that began on HEAD begins on it again, wherever that is now.
    const base_ref = first.publishing?.baseRef ?? (first.hasBaseRef || base !== trusted ? base : undefined);
    const prompt = readFileSync(layout.invocationFile(first.id, "prompt"), "utf8");
    const warnings = first.warnings.filter(({ code }) => code === UNTRUSTED_ISSUE_AUTHOR_WARNING.code);
    const kept = { localOnly, readOnly: (first.job as AgentJob).readOnly, issue: first.publishing?.issue, warnings };
    const start = { ...rebuildOptions(first, request.model), ...place, base_ref, prompt, kept };
    const begin = await prepareTaskStart(deps, call, start, mirror?.source === "upload" ? { mirror } : undefined).catch(
      (error) => {
        if (base_ref !== base || !hasCode(error, "repository_refused")) throw error;
        return refuse(
          `began on a commit that cannot be read now, such as one of uncommitted changes; start a new task. ${error.message.slice(0, -1)}`,
          error,
        );
      },
    );
    return begin(idempotency);
  });
}
