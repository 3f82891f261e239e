import { existsSync, statSync, writeFileSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { attempt } from "../program.js";
import type { StepRequest } from "../step-types.js";
import type { RunDir } from "./run-dir.js";

// Git compares whole seconds, so it reads again every file that is from the index's own second. After a large checkout
// that can be most of them.

/** With fewer files, reading them again costs a collection next to nothing. */
const MIN_FILES = 1000;

/** Before the index is last written: lets the second pass if nobody waits, or else leaves a mark for the collection. */
export async function settle(
  run: RunDir,
  files: number,
  { reuse, inBackground }: StepRequest<"checkout">,
): Promise<void> {
  if (files < MIN_FILES) return;
  if (inBackground) await sleep(1020 - (Date.now() % 1000));
  else if (!reuse) writeFileSync(run.unsettled, "");
}

/** Whether no file of a marked workspace was touched in the rest of that second, so that git sees every change by its ctime. */
export async function hasSettled(run: RunDir): Promise<boolean> {
  if (!existsSync(run.unsettled)) return false;
  const { mtimeMs } = statSync(run.index);
  const [from, to] = [(mtimeMs - 1) / 1000, Math.floor(mtimeMs / 1000) + 1];
  const within = ["-newerct", `@${from}`, "!", "-newerct", `@${to}`];
  const { ok, stdout } = await attempt(["find", run.workspace, "!", "-type", "d", ...within, "-print", "-quit"]);
  return ok && stdout.length === 0;
}
