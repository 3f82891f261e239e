import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import type { ErrorCode } from "../../contract/errors.js";
import { MAX_STEP_OUTPUT_BYTES } from "../../contract/internal/helper-constants.js";
import { readAtMost } from "../../util/read-stream.js";
import type { StepName, StepResponse } from "../step-types.js";
import { removeRecursively } from "../subprocess.js";

const MAX_STDERR_CHARS = 4096;

export interface StepProcessOptions {
  /** The helper's main script. */
  program: string;
  timeoutMs: number;
  /** Ends the step at once. */
  signal: AbortSignal;
}

function killGroup(pid: number | undefined): void {
  try {
    if (pid) process.kill(-pid, "SIGKILL");
  } catch {
    // Nothing of it is left.
  }
}

async function runInFolder(
  step: StepName,
  request: unknown,
  tmp: string,
  { program, timeoutMs, signal }: StepProcessOptions,
): Promise<Buffer | string> {
  const env = { PATH: process.env.PATH, HOME: tmp, TMPDIR: tmp, LANG: "C.UTF-8" };
  // In a process group of its own, so that its git commands end with it.
  const child = spawn(process.execPath, [program], { cwd: tmp, env, detached: true });
  const kill = (): void => killGroup(child.pid);
  let isOverdue = false;
  const timer = setTimeout(() => {
    isOverdue = true;
    kill();
  }, timeoutMs);
  signal.addEventListener("abort", kill);
  try {
    await once(child, "spawn");
    let detail = "";
    child.stderr.setEncoding("utf8").on("data", (text: string) => {
      detail = (detail + text).slice(-MAX_STDERR_CHARS);
    });
    child.stdin.on("error", () => {}).end(JSON.stringify({ step, request }));
    const closed = once(child.once("exit", kill), "close");
    const answer = await readAtMost(child.stdout, MAX_STEP_OUTPUT_BYTES);
    if (!answer) kill();
    const [exitCode, endedBy] = await closed;
    if (answer && exitCode === 0) return answer;

    const failure = (code: ErrorCode, error: string): string =>
      JSON.stringify({ error, code, detail } satisfies StepResponse);
    const failed = (how: string): string =>
      failure("repository", `The ${step} step ${how}; the launcher's log has the details.`);
    if (signal.aborted)
      return failure("engine_unavailable", `The git container stopped in the ${step} step; try again.`);
    if (isOverdue) return failed("ran out of time");
    if (!answer) return failed("gave too long an answer");
    return failed(
      endedBy ? `was ended by ${endedBy}, perhaps for lack of memory` : `failed with exit code ${exitCode}`,
    );
  } finally {
    clearTimeout(timer);
    signal.removeEventListener("abort", kill);
  }
}

/** Runs one step in a process and a temporary folder of its own, and gives its `StepResponse` as JSON. */
export async function runStepProcess(
  step: StepName,
  request: unknown,
  options: StepProcessOptions,
): Promise<Buffer | string> {
  options.signal.throwIfAborted();
  const tmp = mkdtempSync(join(tmpdir(), "git-"));
  try {
    return await runInFolder(step, request, tmp, options);
  } finally {
    await removeRecursively(tmp).catch(() => {});
  }
}
