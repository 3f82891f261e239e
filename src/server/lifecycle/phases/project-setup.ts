import { rmSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { MAX_SETUP_OUTPUT_BYTES } from "../../../config/data-dir-layout.js";
import type { Config } from "../../../config/schema.js";
import { AgentboxError, isDaemonOrEngineUnavailable } from "../../../contract/errors.js";
import type { ToolchainName } from "../../../contract/identifiers.js";
import {
  type environmentApi,
  type SetupProxyProblems,
  type SetupStep,
  setupConversationHandle,
} from "../../../contract/internal/environment-api.js";
import type { SandboxExit } from "../../../contract/internal/launcher-api.js";
import type { RequestOf } from "../../../contract/public/operation-types.js";
import { errorMessage } from "../../../util/errors.js";
import { formatDuration, KIB } from "../../../util/units.js";
import { findLastSetupStep, lastOutputLine, readSetupReport } from "../../projects/parse-setup-output.js";
import { formatRefusedHosts } from "../../projects/project-warnings.js";
import { readTextSlice } from "../../run-files/read-slice.js";
import type { SetupProgress } from "../../task-events.js";
import { assertFreeSpace } from "../disk-full-errors.js";
import { retryCleanupStep, retryStep } from "../step-retries.js";
import { initialHeadCommitAndBranch, type TaskContext } from "../task-context-helpers.js";
import { withTaskRepository } from "../task-repository.js";

const OUTPUT_TAIL_BYTES = 4 * KIB;
const PROGRESS_TAIL_BYTES = 256 * KIB;
const FREE_SPACE_TICK_MS = 200;
const PROGRESS_TICK_MS = 1000;
const NO_CAUSE = "The cluster gave no reason";

export function installProgressMessage(tool: ToolchainName | undefined): string {
  return tool ? `Installing the ${tool} toolchain.` : "Installing the project's dependencies.";
}

export class SetupError extends AgentboxError {
  /** The end of the set-up's output. Untrusted. */
  readonly detail: string;
  readonly problems: SetupProxyProblems;

  constructor(message: string, detail: string, problems: SetupProxyProblems) {
    super("setup_failed", message);
    this.detail = detail;
    this.problems = problems;
  }
}

/** The cluster gave a set-up too little room, which says nothing about its toolchain. */
export class SetupResourceError extends SetupError {}

/** The cluster ended a set-up, for the reason that is this error's message. It may do so every time. */
export class SetupEvictedError extends Error {}

function failureMessage(config: Config, end: SandboxExit, problems: SetupProxyProblems): string {
  const [registry] = problems.registry_problems;
  if (registry) return `The set-up failed. ${registry}`;
  const hosts = formatRefusedHosts(problems.refused_hosts);
  if (hosts) return `The set-up failed after it was refused ${hosts}; add what it needs to setup.allow_hosts.`;
  if (end.ended === "deadline") {
    return `The set-up did not end within ${formatDuration(config.setup.timeout)}; raise setup.timeout.`;
  }
  if (end.out_of_memory) return "The set-up ran out of memory; raise sandbox.memory.";
  if (end.ended === "spawn") return "The set-up could not start; check that its image has bash.";
  return `The set-up exited with code ${end.exit_code}; read its output under untrusted, and fix the project or give setup in .agentbox.yaml.`;
}

/** Returns a function that reads a set-up's progress from its output. */
function progressReader(stdout: string, steps: SetupStep[], tool: ToolchainName | undefined): () => SetupProgress {
  let step = 0;
  return () => {
    const { text } = readTextSlice(stdout, { tail: PROGRESS_TAIL_BYTES }, true);
    step = Math.min(findLastSetupStep(text) ?? step, steps.length - 1);
    const which = !tool && steps.length > 1 ? ` Step ${step + 1} of ${steps.length}: ${steps[step]?.name}.` : "";
    return { message: `${installProgressMessage(tool)}${which}`, output: lastOutputLine(text) };
  };
}

/** Rejects if free space falls below `limits.free_space` first. */
async function waitForSetupEnd(
  task: TaskContext,
  run: string,
  abandoned: AbortSignal,
  onTick: () => void,
): Promise<SandboxExit> {
  const stopped = new AbortController();
  const signal = AbortSignal.any([abandoned, stopped.signal]);
  const repeat = async (action: () => unknown, pauseMs: number): Promise<never> => {
    for (; ; await sleep(pauseMs, undefined, { signal })) await action();
  };
  const checkSpace = async (): Promise<void> => {
    if (await task.disk.isOutOfSpace()) assertFreeSpace(task);
  };
  const ending = retryStep(task, signal, () => task.launcher("wait_sandbox", { run }, signal));
  const watches = [repeat(checkSpace, FREE_SPACE_TICK_MS), repeat(onTick, PROGRESS_TICK_MS)];
  return Promise.race([task.disk.holdReserveUntil(ending), ...watches]).finally(() => stopped.abort());
}

/** Closes the proxy and releases the environment of a set-up or a run. */
export async function releaseSetupResources(
  { gateway, launcher }: Pick<TaskContext, "gateway" | "launcher">,
  run: string,
  signal: AbortSignal,
): Promise<void> {
  await gateway("close_proxy", { run }, signal);
  await launcher("release_environment", { run }, signal);
}

/**
 * Builds and caches the first missing part of an environment: a toolchain, or the project's dependencies. The server
 * stores nothing about a set-up, so after a crash it is removed as an orphan and started again.
 */
export async function runProjectSetup(
  task: TaskContext,
  hold: Omit<RequestOf<(typeof environmentApi)["hold_environment"]>, "run">,
  run: string,
  signal: AbortSignal,
  onProgress: (progress: SetupProgress) => void,
): Promise<void> {
  const { user, commit, recipe } = hold;
  const { launcher, gateway, shutdown, layout } = task;
  const ref = { user, handle: setupConversationHandle(run) };
  const stdout = layout.runFile(run, "stdout");
  const readTail = (): string => readTextSlice(stdout, { tail: OUTPUT_TAIL_BYTES }).text;
  // Calls are not aborted when the set-up is abandoned, or one could take effect after the release below.
  const step = <T>(call: () => Promise<T>): Promise<T> => retryStep(task, signal, call);
  try {
    const held = await step(() => launcher("hold_environment", { ...hold, run }, shutdown));
    if (!("missing" in held)) return;
    const { tool } = held;
    if (!tool) {
      const copy = { ...ref, commit, head: initialHeadCommitAndBranch(task) };
      await step(() =>
        withTaskRepository(task, task.store.invocations.get(task.id).handle, ({ repository }) =>
          launcher("snapshot", { ...copy, repository }, shutdown),
        ),
      );
      await step(() => launcher("prepare_workspace", { ...ref, run, commit, environment: run }, shutdown));
    }
    // Each try renews the proxy, which would otherwise expire while a pod waits for a node.
    const start = (): Promise<unknown> =>
      gateway("open_proxy", { run, user }, shutdown).then(() => launcher("start_setup", { run }, shutdown));
    await task.disk.fillReserve();
    await task.disk.holdReserveUntil(step(start));
    const readProgress = progressReader(stdout, recipe.steps, tool);
    const end = await waitForSetupEnd(task, run, signal, () => onProgress(readProgress()));
    const problems = await step(() => gateway("close_proxy", { run }, shutdown));
    if (end.volume_full) {
      throw new SetupResourceError("The set-up filled its volume; raise kubernetes.volume_size.", readTail(), problems);
    }
    if (end.ended === "stopped" || (end.ended === "killed" && !end.out_of_memory)) {
      if (task.config.executor === "kubernetes") throw new SetupEvictedError(end.outside_cause ?? NO_CAUSE);
      throw new AgentboxError("engine_unavailable", "The Docker engine ended the set-up early, so it runs again.");
    }
    const steps = tool ? [{ need: "optional" as const }] : recipe.steps;
    if ((end.ended !== "exit" || end.exit_code !== 0) && steps.some(({ need }) => need === "required")) {
      throw new SetupError(failureMessage(task.config, end, problems), readTail(), problems);
    }
    const report = readSetupReport(readTextSlice(stdout, { tail: MAX_SETUP_OUTPUT_BYTES }).text, steps, problems);
    await step(() => launcher("store_environment", { run, report }, shutdown));
  } finally {
    await retryCleanupStep(task, () => releaseSetupResources(task, run, shutdown)).then(
      () => rmSync(layout.runDir(run), { recursive: true, force: true }),
      (error) => {
        if (!shutdown.aborted && !isDaemonOrEngineUnavailable(error))
          task.log.warn(`a set-up was not removed yet: ${errorMessage(error)}`);
      },
    );
  }
}
