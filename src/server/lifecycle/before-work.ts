import { randomBytes } from "node:crypto";
import { findAgent, findBuiltInAgent } from "../../agents/index.js";
import { requireAllowedModels } from "../../config/lookup.js";
import { isLocalModel } from "../../config/models.js";
import type { FailureKind } from "../../contract/errors.js";
import { ensureDir, writeFileDurably } from "../../util/files.js";
import { BackendFailure } from "../model-servers/io.js";
import { promptOf } from "../rounds/prompt.js";
import { claimOf, modelOf } from "../scheduler/pools.js";
import type { Run, RunPhase } from "../store/records.js";
import { addWarnings, conversationRef, type Drive, enterPhase, failureOf, persist, trustedHead } from "./drive.js";
import { readyEnvironment } from "./environment.js";
import { requireMayLeave } from "./local-only.js";
import { untilRoom, withRoom } from "./room.js";
import { SetupFailure } from "./setup.js";

/** No built-in agent's first request is smaller, in bytes, and the gateway reserves a token for each. */
const FIRST_PROMPT_TOKENS = 10_000;

/** Runs a phase in which no sandbox exists yet, so that a failure or a cancel simply ends the run. */
async function attempt(
  drive: Drive,
  run: Run,
  { next, failsAs }: { next: RunPhase; failsAs: FailureKind },
  step: () => Promise<unknown>,
): Promise<Run> {
  try {
    await untilRoom(drive, drive.halt);
    await withRoom(drive, drive.halt, () => persist(drive, drive.halt, step));
    drive.halt.throwIfAborted();
  } catch (error) {
    drive.shutdown.throwIfAborted();
    if (drive.halt.aborted) return enterPhase(drive, run, "done");
    const detail = error instanceof BackendFailure || error instanceof SetupFailure ? error.detail : undefined;
    return enterPhase(drive, run, "done", { failure: failureOf(drive, error, failsAs), detail });
  }
  const needsToken = next === "work" && run.job.type === "agent";
  return enterPhase(drive, run, next, needsToken ? { token: `abx-${randomBytes(24).toString("base64url")}` } : {});
}

async function copyBase(drive: Drive): Promise<void> {
  const { copied, repository, base, user, handle } = drive.store.invocations.get(drive.id);
  if (copied) return;
  const request = { user, handle, repository, commit: base, head: trustedHead(drive) };
  const copy = await drive.copies.use(request.user, drive.halt, () => drive.launcher("snapshot", request, drive.halt));
  addWarnings(drive, copy.warnings);
  drive.store.invocations.update(drive.id, { copied: true });
}

function purposeOf(drive: Drive, agent: string): { user: string; prompt_tokens: number } {
  return { user: conversationRef(drive).user, prompt_tokens: findBuiltInAgent(agent) ? FIRST_PROMPT_TOKENS : 0 };
}

/** A task that a daily cap refuses must not cost a swap and a load first. */
async function checkCapsBeforeLoad(drive: Drive, { job }: Run): Promise<void> {
  if (job.type !== "agent") return;
  const model = modelOf(drive.config, job.model);
  if (!model || !isLocalModel(model)) return;
  await drive.gateway("check_daily_caps", { model: job.model, ...purposeOf(drive, job.agent) }, drive.halt);
}

export function queue(drive: Drive, run: Run): Promise<Run> {
  const next = run.job.type === "agent" ? "backend" : "prepare";
  return attempt(drive, run, { next, failsAs: "repository" }, async () => {
    await checkCapsBeforeLoad(drive, run);
    // Before the line, so that no slot and no GPU is held through an install.
    await readyEnvironment(drive, run);
    // In line from the start, so that the order of calls decides and not the size of their repositories.
    const slot = drive.scheduler.acquire(claimOf(run), drive.halt, () =>
      drive.board.setWaitReason(drive.id, () => drive.scheduler.waitReason(run.id)),
    );
    await Promise.all([slot, copyBase(drive)]).finally(() => drive.board.setWaitReason(drive.id, undefined));
  });
}

export function readyBackend(drive: Drive, run: Run): Promise<Run> {
  return attempt(drive, run, { next: "prepare", failsAs: "backend_unavailable" }, async () => {
    if (run.job.type !== "agent") return;
    // Again, since the config may have changed while the task waited.
    const conversation = drive.store.conversations.get(conversationRef(drive).handle);
    requireAllowedModels(drive.config, conversation.user, [run.job.model]);
    await requireMayLeave(drive, conversation, run.job, [run.job.model]);
    const tell = (reason?: string): void => drive.board.setWaitReason(drive.id, reason);
    await drive.backends.ready(claimOf(run), drive.halt, tell, purposeOf(drive, run.job.agent)).finally(tell);
  });
}

export function prepare(drive: Drive, run: Run): Promise<Run> {
  const { config, layout, store } = drive;
  return attempt(drive, run, { next: "work", failsAs: "spawn" }, async () => {
    const ref = conversationRef(drive);
    ensureDir(layout.runDir(run.id), 0o700);
    if (run.job.type === "agent") {
      const task = await promptOf(drive, run);
      writeFileDurably(
        layout.runFile(run.id, "prompt"),
        findAgent(config, run.job.agent).formatPrompt(task, run.job.skill?.name),
        0o644,
      );
    }
    // A run that was queued in format 1 has yet to get its environment.
    const environment = (run.environment ?? (await readyEnvironment(drive, run)))?.id;
    const branch = run.job.type === "agent" ? store.conversations.get(ref.handle).branch : undefined;
    await drive.launcher(
      "prepare_workspace",
      { ...ref, run: run.id, commit: run.parent, environment, branch },
      drive.halt,
    );
  });
}
