import { spawn } from "node:child_process";
import { existsSync, rmdirSync } from "node:fs";
import { z } from "zod";
import { AS_ROOT, type StepRunner } from "./step-runner.js";

/** `rm` walks by descriptor, so it follows no link, also not one that is swapped in meanwhile. */
function tryToRemove(dirs: string[]): Promise<void> {
  return new Promise((resolve) => {
    const child = spawn("rm", ["-rf", "--one-file-system", "--", ...dirs], { stdio: "ignore" });
    child.on("error", () => resolve()).on("exit", () => resolve());
  });
}

/** Removes folders of ours. A helper is started only for what the service itself may not delete. */
export async function removeFolders(steps: StepRunner, subject: string, dirs: string[]): Promise<void> {
  if (dirs.some(existsSync)) await tryToRemove(dirs);
  const left = dirs.filter(existsSync);
  if (left.length === 0) return;
  const mounts = left.map((source, n) => ({ source, target: `/.agentbox/remove/${n}`, writable: true }));
  const request = { dirs: mounts.map(({ target }) => target) };
  await steps.run("empty", { subject, as: AS_ROOT, mounts, request, result: z.object({}) });
  for (const dir of left) rmdirSync(dir);
}
