import { createInterface } from "node:readline";
import { run, start } from "../program.js";
import type { StepRequest, StepResult } from "../step-types.js";
import { runDirOf } from "./run-dir.js";

const BLOCK_BYTES = 512;

export async function diskBytes(dir: string): Promise<number> {
  return Number.parseInt((await run(["du", "--summarize", "--block-size=1", dir])).stdout.toString(), 10);
}

/**
 * The disk space of all that was made or changed since the checkout, which ended by writing its index. No program
 * can set a file's ctime back, and `find` copes with any depth and follows no link while the agent goes on working.
 */
export async function measure({ runDir, others }: StepRequest<"measure">): Promise<StepResult<"measure">> {
  const { workspace, index } = runDirOf(runDir);
  const { child, ended } = start(["find", workspace, ...others, "-cnewer", index, "-printf", "%y %n %i %b\\n"], {});
  const linked = new Set<string | undefined>();
  let bytes = 0;
  for await (const line of createInterface({ input: child.stdout })) {
    const [type, links, inode, blocks] = line.split(" ");
    if (linked.has(inode)) continue;
    if (type !== "d" && links !== "1") linked.add(inode);
    bytes += Number(blocks) * BLOCK_BYTES;
  }
  // It fails whenever a file goes away under it, and has still counted the rest.
  await ended;
  return { bytes };
}
