import {
  type LogLine,
  STATS_MERGE_STATUSES,
  type StatsMergeStatus,
  type TotalsByMergeStatus,
} from "../contract/public/log-api.js";
import type { RunSummary } from "../contract/public/results.js";
import { unpricedTokens } from "../contract/public/unpriced-tokens.js";
import type { TaskLogLine } from "./parse-line.js";

const RECENT_TASKS = 20_000;

/** Merged work stays merged, and discarded work can only be merged after all. */
const PRECEDENCE: StatsMergeStatus[] = ["no_branch", "unknown", "open", "discarded", "merged"];

export const emptyWorkTotals = (): TotalsByMergeStatus =>
  Object.fromEntries(
    STATS_MERGE_STATUSES.map((status) => [status, { tasks: 0, unpriced_tasks: 0 }]),
  ) as TotalsByMergeStatus;

/** What one group has spent on a task, and whether any of that work reached the task's branch. */
class WorkShare {
  /** Undefined while the share is unused. */
  totals: TotalsByMergeStatus | undefined;
  costUsd = 0;
  isPriced = false;
  isUnpriced = false;
  isDelivered = false;
  hasPassingBranch = false;
  hasPricedBranch = false;
  next: WorkShare | undefined;

  settle(status: StatsMergeStatus): void {
    if (!this.totals) return;
    const sum = this.totals[this.isDelivered ? status : "no_branch"];
    sum.tasks++;
    if (this.isUnpriced) sum.unpriced_tasks++;
    if (this.isPriced) sum.cost_usd = (sum.cost_usd ?? 0) + this.costUsd;
    this.totals = undefined;
    this.costUsd = 0;
    this.isPriced = this.isUnpriced = this.isDelivered = this.hasPassingBranch = this.hasPricedBranch = false;
  }
}

/** A task whose status a later line may still change. It is used again, since new objects would add 70 MiB of garbage. */
class RememberedTask {
  handle: string | undefined;
  status: StatsMergeStatus = "no_branch";
  readonly #first = new WorkShare();

  shareOf(totals: TotalsByMergeStatus): WorkShare {
    let share = this.#first;
    while (share.totals && share.totals !== totals) {
      share.next ??= new WorkShare();
      share = share.next;
    }
    share.totals = totals;
    return share;
  }

  settle(): void {
    for (let share: WorkShare | undefined = this.#first; share; share = share.next) share.settle(this.status);
    this.status = "no_branch";
  }
}

/** The status that a line states, whatever its type. A line of an earlier release states none. */
function statedStatus({ type, commit, merge_status }: LogLine): StatsMergeStatus | undefined {
  if (type === "merged" || type === "discarded") return type;
  if (type !== "delegation" && type !== "delivery") return merge_status;
  return commit === undefined ? undefined : (merge_status ?? "unknown");
}

/**
 * Sums work by what became of it. The log says that in a later line, so the latest tasks are remembered, and each is
 * added to its groups only when it is forgotten.
 */
export class WorkStatusTotals {
  readonly #ring: RememberedTask[] = [];
  readonly #byHandle = new Map<string | undefined, RememberedTask>();
  #count = 0;

  /** Counts one group's runs of a prompt. As with its outcome, only the group whose work was chosen gets the branch. */
  add(line: TaskLogLine, groupRuns: RunSummary[], totals: TotalsByMergeStatus): WorkShare {
    const share = (this.#byHandle.get(line.handle) ?? this.#remember(line.handle)).shareOf(totals);
    share.isDelivered ||= groupRuns.length === line.runs.length || groupRuns.some(({ chosen }) => chosen);
    for (const { usage } of groupRuns) {
      share.costUsd += usage.cost_usd ?? 0;
      share.isPriced ||= usage.cost_usd !== undefined;
      share.isUnpriced ||= unpricedTokens(usage) > 0;
    }
    return share;
  }

  /** Takes what any line says of a task that has been counted, whether or not the line itself is. */
  observe(line: LogLine): void {
    const [task, status] = [this.#byHandle.get(line.handle), statedStatus(line)];
    if (task && status && PRECEDENCE.indexOf(status) > PRECEDENCE.indexOf(task.status)) task.status = status;
  }

  /** Whether a later line can still change the sums. */
  hasUnsettledTasks(): boolean {
    return this.#ring.some(({ status }) => status !== "merged");
  }

  /** Adds the tasks that are still remembered. */
  finish(): void {
    for (const task of this.#ring) task.settle();
  }

  #remember(handle: string | undefined): RememberedTask {
    const at = this.#count++ % RECENT_TASKS;
    const forgotten = this.#ring[at];
    forgotten?.settle();
    if (forgotten) this.#byHandle.delete(forgotten.handle);
    const task = forgotten ?? new RememberedTask();
    task.handle = handle;
    this.#ring[at] = task;
    this.#byHandle.set(handle, task);
    return task;
  }
}
