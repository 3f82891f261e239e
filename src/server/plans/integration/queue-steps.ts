import type { Contribution } from "../../../contract/internal/merge-api.js";
import { sha256OfJson } from "../../../util/digest.js";
import type { IntegrationCandidate, IntegrationPlan } from "../../store/integration-records.js";
import { followUpOnNewBase, type NewBaseReason } from "../../tasks/follow-up-on-new-base.js";
import { waitForTaskEnd } from "../../tasks/wait.js";
import type { BatchContext } from "../batch-context.js";
import { formatTaskName } from "../task-status.js";
import type { CheckOutcome } from "./check-verdicts.js";
import type { IntegrationCheckRunner, JudgedCheck } from "./integration-check-runner.js";
import type { MergeOutcome, MergeProblem, QueueEntry, QueueSteps } from "./merge-queue.js";

/** Setting `repair` in the batch's file would make every task a new one. */
const GRANT_REPAIR = "To ask it now, run `agentbox integrate` with the batch's id or the branches, and `--repair 1`.";

/** Carries out the merge queue's steps for one plan. Each is safe to repeat. */
export class BatchQueueSteps implements QueueSteps {
  readonly #batch: BatchContext;
  readonly #plan: IntegrationPlan;
  readonly #checks: IntegrationCheckRunner;
  /** By id, with the work that repairs have given them. */
  readonly candidates: Map<string, IntegrationCandidate>;
  readonly unreadable = new Set<string>();
  /** By id, a sentence. */
  readonly whyNotRepaired = new Map<string, string>();
  wasRepairCancelled = false;
  #checksBegun = 0;

  constructor(batch: BatchContext, plan: IntegrationPlan, checks: IntegrationCheckRunner) {
    this.#batch = batch;
    this.#plan = plan;
    this.#checks = checks;
    this.candidates = new Map(plan.candidates.map((candidate) => [candidate.id, candidate]));
  }

  async merge(entries: QueueEntry[]): Promise<MergeOutcome[]> {
    const { admission, call, shutdown } = this.#batch;
    const { target, date } = this.#plan;
    const indexes = new Map(entries.map(({ id }, index) => [id, index]));
    const contributions = entries.map(({ id, needs }) => ({
      ...this.#get(id).contribution,
      needs: needs.flatMap((need) => indexes.get(need) ?? []),
    }));
    const request = { user: call.user, repository: target.repository, onto: target.base, contributions, date };
    const { outcomes } = await admission.launcher("merge_contributions", request, shutdown);
    return outcomes.map((outcome, index) => {
      if (outcome.status === "conflict") return { status: "conflict", files: outcome.count };
      if (outcome.status !== "unreadable") return outcome;
      this.unreadable.add((entries[index] as QueueEntry).id);
      return { status: "conflict", files: 0 };
    });
  }

  check(commit: string, check: string, attempt: number): Promise<CheckOutcome> {
    const doing = `Running check ${++this.#checksBegun} of the integration, on ${commit.slice(0, 12)}.`;
    return this.#announce(doing, this.#checks.run(commit, check, attempt));
  }

  async repair(id: string, onto: string, problem: MergeProblem): Promise<boolean> {
    if (this.unreadable.has(id)) return false;
    const candidate = this.#get(id);
    const repaired = await this.#followUp(candidate, onto, problem);
    if (typeof repaired === "string") this.whyNotRepaired.set(id, repaired);
    else this.candidates.set(id, { ...candidate, contribution: repaired });
    return typeof repaired !== "string";
  }

  /** A check or a repair can take many minutes, so callers are told which the batch waits for. */
  #announce<T>(doing: string, step: Promise<T>): Promise<T> {
    const { id, sources } = this.#batch;
    sources.events.setWaitReason(id, doing);
    return step.finally(() => sources.events.setWaitReason(id, undefined));
  }

  #get(id: string): IntegrationCandidate {
    return this.candidates.get(id) as IntegrationCandidate;
  }

  /** The task's new work, or a sentence that says why there is none. */
  async #followUp(
    { task: { handle }, contribution }: IntegrationCandidate,
    onto: string,
    problem: MergeProblem,
  ): Promise<Contribution | string> {
    const { id, admission, sources, call, interrupt, shutdown } = this.#batch;
    const { pass, repair } = this.#plan;
    if (handle === undefined) return "It is no task's branch, so no agent can repair it; rebase it yourself.";
    const key = `integration:${sha256OfJson(id, pass, handle, onto, contribution.base, contribution.tip)}`;
    shutdown.throwIfAborted();
    if (interrupt.aborted && !admission.store.findByIdempotencyKey(call.user, key))
      return "The batch was cancelled before its agent could repair it.";
    const reason: NewBaseReason =
      problem.reason === "conflict"
        ? { type: "conflict" }
        : { type: "checks", run: (this.#checks.find(problem.commit, problem.check) as JudgedCheck).run.id };
    const start = await followUpOnNewBase(admission, call, { handle, onto, reason, key, contribution, repair });
    if ("refused" in start) return start.refused === "no_repair" ? `${start.message} ${GRANT_REPAIR}` : start.message;
    // A cancel that came while it was being admitted has missed it.
    if (interrupt.aborted && !shutdown.aborted && start.invocation.state === "running")
      admission.lifecycle.cancel(start.invocation.id);
    const job = problem.reason === "conflict" ? "resolve its conflicts" : "repair the merged checks";
    const { state, failure, delivered } = await this.#announce(
      `Waiting for ${formatTaskName(admission.store, handle)} to ${job}.`,
      waitForTaskEnd(sources, call, start.invocation.id),
    );
    this.wasRepairCancelled ||= state === "cancelled";
    if (state === "cancelled") return "Its agent's repair was cancelled.";
    if (failure?.kind === "budget_exhausted") return `Its agent's repair was stopped. ${failure.message}`;
    if (failure?.kind === "merge_failed") return failure.message;
    if (state !== "completed") return `Its agent's repair failed (${failure?.kind}); continue the task yourself.`;
    const tip = delivered?.commit ?? contribution.tip;
    const isSame = onto === contribution.base && tip === contribution.tip;
    return isSame ? "Its agent's repair changed nothing." : { ...contribution, base: onto, tip };
  }
}
