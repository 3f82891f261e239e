import type { Logger } from "pino";
import { toAgentboxError } from "../../contract/errors.js";
import type { ResolvedRepository } from "../../contract/internal/launcher-api.js";
import { MAX_CONFLICT_CHECK_COMMITS } from "../../contract/internal/launcher-api.js";
import { addUsage, NO_USAGE } from "../../contract/public/add-usage.js";
import type { BatchResult, BatchRow } from "../../contract/public/batch.js";
import type { BatchPageRequest } from "../../contract/public/requests.js";
import type { State, Warning } from "../../contract/public/results.js";
import type { Usage } from "../../contract/public/token-usage.js";
import { unpricedTokens } from "../../contract/public/unpriced-tokens.js";
import { withTaskRepository } from "../lifecycle/task-repository.js";
import { type ResultDeps, resultWithoutUntrusted } from "../results/result-without-untrusted.js";
import { sumUsage } from "../results/task-runs.js";
import { pageOfBatchResult, truncateBatchResult } from "../results/truncate-batch.js";
import { computeWholeBranchFigures } from "../results/whole-branch.js";
import type { Batch, Invocation } from "../store/records.js";
import type { AdmissionDeps } from "../tasks/validate-and-start.js";
import { sumBatchUsage } from "./batch-summary.js";
import { isBatchWaitOver, isNewlyEnded, type WaitOptions } from "./wait-for-batch.js";

export interface BatchResultDeps {
  admission: AdmissionDeps;
  sources: ResultDeps;
  log: Logger;
}

interface Entry {
  row: BatchRow;
  usage: Usage;
  repository: ResolvedRepository;
  /** Its branch's commit, once it has ended. */
  commit: string | undefined;
}

function buildEntry(sources: ResultDeps, invocation: Invocation, startedNow: boolean): Entry {
  const { store } = sources;
  const summary = resultWithoutUntrusted(sources, invocation);
  const { handle, label, state, phase, kind, branch, commit, checks } = summary;
  const conversation = store.invocationsOf(handle);
  const usage = sumUsage(store, conversation);
  const { changes, flags, basePassed } = computeWholeBranchFigures(sources, invocation);
  const cleanedUp = store.conversations.get(handle).closedAt !== undefined;
  const ended = state !== "running";
  const row = {
    handle,
    label: conversation[0]?.label ?? label,
    state,
    phase: ended ? undefined : phase,
    kind,
    stale: store.taskNeeds.find(handle)?.stale && true,
    started_now: startedNow,
    newly_ended: isNewlyEnded(invocation) || undefined,
    cleaned_up: cleanedUp || undefined,
    branch: cleanedUp ? undefined : branch,
    publish: summary.publish && { status: summary.publish.status, reason: summary.publish.reason },
    pull_request: summary.pull_request,
    checks_passed: checks?.passed,
    base_passed: checks && basePassed,
    base_failures_allowed: checks?.base_failures_allowed,
    review_flags: flags.length > 0 ? flags : undefined,
    changes,
    tokens: usage.total_tokens,
    cost_usd: usage.cost_usd,
    unpriced_tokens: usage.unpriced_tokens,
  };
  return { row, usage, repository: invocation.repository, commit: ended && !cleanedUp ? commit : undefined };
}

/** The result is useful without its conflicts, so a failure to find them is only a warning. */
async function findConflicts(
  { admission, log }: BatchResultDeps,
  user: string,
  entries: Entry[],
): Promise<{ conflicts: string[][]; warnings: Warning[] }> {
  const delivered = entries.filter(({ commit }) => commit);
  const conflicts: string[][] = [];
  let warnings: Warning[] = [];
  for (const commonDir of new Set(delivered.map(({ repository }) => repository.common_dir))) {
    const all = delivered.filter(({ repository }) => repository.common_dir === commonDir);
    const group = all.slice(0, MAX_CONFLICT_CHECK_COMMITS);
    if (group.length < all.length) {
      const message = `Only the first ${MAX_CONFLICT_CHECK_COMMITS} branches were compared, so conflicts may be missing; integrate finds them all.`;
      warnings = [{ code: "conflicts_unknown", message }];
    }
    if (group.length < 2) continue;
    const { handle } = (group[0] as Entry).row;
    const commits = group.map(({ commit }) => commit as string);
    try {
      const { pairs } = await withTaskRepository(admission, handle, ({ repository }) =>
        admission.launcher("find_conflicts", { user, repository, commits }),
      );
      conflicts.push(...pairs.map((pair) => pair.map((index) => group[index]?.row.branch as string)));
    } catch (error) {
      log.warn({ err: error }, "a batch's branches were not compared");
      const message = `Some branches could not be compared (${toAgentboxError(error).code}), so conflicts may be missing.`;
      warnings = [{ code: "conflicts_unknown", message }];
    }
  }
  return { conflicts, warnings };
}

interface BatchView extends BatchPageRequest {
  /** The handles of the tasks that this call started. */
  startedNow?: Set<string>;
  until?: WaitOptions["until"];
  maxChars: number;
}

export async function buildBatchResult(
  deps: BatchResultDeps,
  batch: Batch,
  members: Invocation[],
  { startedNow, until, maxChars, untruncated, offset }: BatchView,
): Promise<BatchResult> {
  const entries = members.map((member) => buildEntry(deps.sources, member, startedNow?.has(member.handle) ?? false));
  const { conflicts, warnings } = await findConflicts(deps, batch.user, entries);
  const counts = new Map<string | undefined, number>();
  for (const branch of conflicts.flat()) counts.set(branch, (counts.get(branch) ?? 0) + 1);
  const tasks = entries.map(({ row }) => ({ ...row, conflicts: counts.get(row.branch) }));
  const count = (wanted: State): number => tasks.filter(({ state }) => state === wanted).length;
  // A batch that only integrates has no tasks of its own, but its repairs spend.
  const usages = entries.length > 0 ? entries.map(({ usage }) => usage) : [sumBatchUsage(deps.sources.store, batch.id)];
  const { total_tokens, cost_usd, unpriced_tokens } = usages.reduce(addUsage, NO_USAGE);
  const integration = batch.state === "running" ? undefined : batch.integration;
  const totals = {
    tasks: tasks.length,
    started_now: tasks.filter((row) => row.started_now).length,
    running: count("running"),
    completed: count("completed"),
    failed: count("failed"),
    cancelled: count("cancelled"),
    stale: tasks.filter(({ stale }) => stale).length || undefined,
    included: integration?.included.length,
    left_out: integration?.left_out.length,
    tokens: total_tokens,
    cost_usd,
    unpriced_tokens,
    unpriced_tasks: entries.filter(({ usage }) => unpricedTokens(usage) > 0).length || undefined,
  };
  const whole = {
    batch_id: batch.id,
    state: batch.state,
    condition_met: isBatchWaitOver(batch, members, until),
    totals,
    integrate: batch.integrate,
    integration,
    tasks,
    conflicts,
    warnings: [...(batch.warnings ?? []), ...warnings],
    truncated: false,
  };
  if (offset !== undefined) return pageOfBatchResult(whole, offset, maxChars);
  return untruncated ? whole : truncateBatchResult(whole, maxChars);
}

/** Notes that the caller has now seen these tasks end. */
export function markTaskEndsAsSeen({ sources: { store }, log }: BatchResultDeps, members: Invocation[]): void {
  try {
    store.transaction(() => {
      for (const { id } of members.filter(isNewlyEnded)) store.invocations.update(id, { shownInBatch: true });
    });
  } catch (error) {
    // On a full disk the result is still returned. These tasks are then reported as newly ended again.
    log.warn({ err: error }, "a batch's answer was not recorded");
  }
}
