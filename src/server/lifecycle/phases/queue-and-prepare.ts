import { randomBytes } from "node:crypto";
import { findAgent, findBuiltInAgent } from "../../../agents/find-agent.js";
import { isLocalModel } from "../../../config/models.js";
import { requireAllowedModels } from "../../../config/user-and-model-lookup.js";
import type { FailureKind } from "../../../contract/errors.js";
import { ensureDir, writeFileDurably } from "../../../util/files.js";
import { ModelServerError } from "../../model-servers/polling-and-retries.js";
import { findModelConfig, slotRequestForRun } from "../../scheduler/pools-from-config.js";
import { hasCeiling, listApplicableBatchCeilings } from "../../store/batch-ceilings.js";
import type { AgentJob, Run, RunPhase } from "../../store/records.js";
import { assertRemoteModelAllowed } from "../local-only.js";
import { outageFailure } from "../outage-rules.js";
import { adoptCachedBaseCheck } from "../rounds/base-check-cache.js";
import { buildRunPrompt } from "../rounds/build-prompt.js";
import { retryOnFullDisk, retryStep, SPACE_WAIT_MS, waitForFreeSpace } from "../step-retries.js";
import {
  addWarnings,
  conversationRef,
  errorToFailure,
  initialHeadCommitAndBranch,
  setRunPhase,
  type TaskContext,
  updateRun,
} from "../task-context-helpers.js";
import { withTaskRepository } from "../task-repository.js";
import { ensureEnvironment } from "./ensure-environment.js";
import { SetupError } from "./project-setup.js";
import { waitForSlot } from "./wait-for-slot.js";

/** No built-in agent's first request is smaller, in bytes, and the gateway reserves a token for each. */
const FIRST_PROMPT_TOKENS = 10_000;

/**
 * Runs a phase in which no sandbox exists yet, so that a failure or a cancel simply ends the run. A step that gives a
 * run has stored it in another phase than `next`.
 */
async function runPhase(
  task: TaskContext,
  run: Run,
  { next, failsAs }: { next: RunPhase; failsAs: FailureKind },
  step: () => Promise<Run | undefined>,
): Promise<Run> {
  try {
    const hasFiles = task.store.runsOf(task.id).some(({ job, enteredAt }) => job.type === "agent" && enteredAt.work);
    await waitForFreeSpace(task, task.interrupt, SPACE_WAIT_MS[hasFiles ? "withFiles" : "withoutFiles"]);
    const moved = await retryOnFullDisk(task, task.interrupt, () => retryStep(task, task.interrupt, step));
    if (moved) return moved;
    task.interrupt.throwIfAborted();
  } catch (error) {
    task.shutdown.throwIfAborted();
    if (task.interrupt.aborted) return setRunPhase(task, run, "done");
    const detail = error instanceof ModelServerError || error instanceof SetupError ? error.detail : undefined;
    return setRunPhase(task, run, "done", { failure: errorToFailure(task, error, failsAs), detail });
  }
  const needsToken = next === "work" && run.job.type === "agent";
  return setRunPhase(task, run, next, needsToken ? { token: `abx-${randomBytes(24).toString("base64url")}` } : {});
}

async function copyBase(task: TaskContext): Promise<void> {
  const { copied, base, newBase, user, handle } = task.store.invocations.get(task.id);
  if (copied) return;
  // A new base is checked and compared with, and a copy of `base` may lack the large files of its history.
  for (const commit of newBase ? [newBase.commit, base] : [base]) {
    const request = { user, handle, commit, head: initialHeadCommitAndBranch(task) };
    const copy = await task.copySlots.use(request.user, task.interrupt, () =>
      withTaskRepository(task, handle, ({ repository }) =>
        task.launcher("snapshot", { ...request, repository }, task.interrupt),
      ),
    );
    addWarnings(task, copy.warnings);
  }
  task.store.invocations.update(task.id, { copied: true });
}

function capCheckFields(task: TaskContext, job: AgentJob): { user: string; prompt_tokens: number } {
  return { user: conversationRef(task).user, prompt_tokens: findBuiltInAgent(job) ? FIRST_PROMPT_TOKENS : 0 };
}

/** Checks the daily caps early, so that a task which they refuse does not cause a model to be loaded. */
async function checkCapsBeforeLoad(task: TaskContext, { job }: Run): Promise<void> {
  if (job.type !== "agent") return;
  const model = findModelConfig(task.config, job.model);
  if (!model || !isLocalModel(model)) return;
  await task.gateway("check_daily_caps", { model: job.model, ...capCheckFields(task, job) }, task.interrupt);
}

/** Ends a run that its batch's ceilings leave nothing for, before it needs a set-up, a model or a sandbox. */
async function checkBatchCeilings(task: TaskContext, run: Run): Promise<void> {
  const { store } = task;
  const invocation = store.invocations.get(task.id);
  const job = run.checkOf ? invocation.job : run.job;
  if (job.type !== "agent") return;
  // A check spends nothing, so it is left out only if there will be no work to judge.
  if (run.checkOf && store.runsOf(task.id).some(({ checkOf, enteredAt }) => !checkOf && enteredAt.prepare)) return;
  for (const batch of listApplicableBatchCeilings(store, invocation).filter(hasCeiling)) {
    const { prompt_tokens } = capCheckFields(task, job);
    await task.gateway("check_batch", { batch, model: job.model, prompt_tokens }, task.interrupt);
  }
}

export function runQueuePhase(task: TaskContext, run: Run): Promise<Run> {
  const next = run.job.type === "agent" ? "backend" : "prepare";
  return runPhase(task, run, { next, failsAs: "repository" }, async () => {
    await checkBatchCeilings(task, run);
    await checkCapsBeforeLoad(task, run);
    // This comes before the queue, so that no slot or GPU is held during an install.
    await ensureEnvironment(task, run);
    // The run queues while its base is copied, so that the size of a repository does not change the order. A try's old
    // base shares no packs, and a thousand tries may be queued, so it is copied only when its turn has come.
    const copiesLater = task.store.invocations.get(task.id).tryKey !== undefined;
    const [outage] = await Promise.all([waitForSlot(task, run), !copiesLater && copyBase(task)]).finally(() =>
      task.events.setWaitReason(task.id, undefined),
    );
    if (adoptCachedBaseCheck(task, run)) return setRunPhase(task, run, "done", { usedCache: true });
    if (copiesLater) await copyBase(task);
    if (!outage || run.job.type !== "agent") return undefined;
    const { detail, ...failure } = outageFailure(run.job.model, outage, Date.now(), false);
    return setRunPhase(task, run, "done", { failure, detail });
  });
}

export function runLoadModelPhase(task: TaskContext, run: Run): Promise<Run> {
  return runPhase(task, run, { next: "prepare", failsAs: "backend_unavailable" }, async () => {
    if (run.job.type !== "agent") return undefined;
    // These are checked again, since the config may have changed while the task waited.
    const conversation = task.store.conversations.get(conversationRef(task).handle);
    requireAllowedModels(task.config, conversation.user, [run.job.model]);
    await assertRemoteModelAllowed(task.config, task.launcher, conversation, run.job, [run.job.model]);
    await checkBatchCeilings(task, run);
    const onProgress = (reason?: string): void => task.events.setWaitReason(task.id, reason);
    const outage = await task.modelLoader
      .ensureReady(slotRequestForRun(run), task.interrupt, onProgress, capCheckFields(task, run.job))
      .finally(onProgress);
    if (!outage) return undefined;
    // Back in the queue it gives up its slot and keeps its place, and its deadline does not run.
    const enteredAt = { queued: run.enteredAt.queued };
    return updateRun(task, run, { phase: "queued", enteredAt, heldAt: run.heldAt ?? Date.now() });
  });
}

async function commitToCheckOut(task: TaskContext, { job, parent: commit }: Run): Promise<string> {
  if (job.type !== "check" || !job.hiddenTests) return commit;
  const { base, from: tests_from, files: test_files } = job.hiddenTests;
  const request = { ...conversationRef(task), commit, base, tests_from, test_files, checks: job.command };
  const added = await withTaskRepository(task, request.handle, ({ repository }) =>
    task.launcher("add_hidden_tests", { ...request, repository }, task.interrupt),
  );
  return added.commit;
}

export function runPreparePhase(task: TaskContext, run: Run): Promise<Run> {
  const { config, layout, store } = task;
  return runPhase(task, run, { next: "work", failsAs: "spawn" }, async () => {
    const ref = conversationRef(task);
    ensureDir(layout.runDir(run.id), 0o700);
    if (run.job.type === "agent") {
      const prompt = buildRunPrompt(store, layout, run);
      const formatted = findAgent(config, run.job.agent).formatPrompt(prompt, run.job.skill?.name);
      writeFileDurably(layout.runFile(run.id, "prompt"), formatted, 0o644);
    }
    // A run that an older release queued has no environment yet.
    const environment = (run.environment ?? (await ensureEnvironment(task, run)))?.id;
    const branch = run.job.type === "agent" ? store.conversations.get(ref.handle).branch : undefined;
    const request = { ...ref, run: run.id, commit: await commitToCheckOut(task, run), environment, branch };
    await task.launcher("prepare_workspace", request, task.interrupt);
    return undefined;
  });
}
