import { once } from "node:events";
import { chmodSync } from "node:fs";
import type { Readable, Writable } from "node:stream";
import { setTimeout as sleep } from "node:timers/promises";
import { diskSpace, isDiskFull } from "../../util/disk-space.js";
import { readFileRange } from "../../util/read-file-range.js";
import type { StepRequest } from "../step-types.js";
import { tryRunProcess } from "../subprocess.js";
import { measureWorkspaceGrowth } from "../workspace/disk-usage.js";

const POLL_MS = 200;
const DISK_POLL_MS = 5000;
/** Walking the workspace is costly, so it is done only once the free space has moved by this much, or after this long. */
const MEASURE_AFTER = { bytes: 64 * 1024 * 1024, ms: 5 * 60_000 };
const MAX_STATUS_BYTES = 64;
export const FOLLOW_CHUNK_BYTES = 48 * 1024;

export interface FollowOutputRequest {
  files: { path: string; offset: number; maxBytes: number }[];
  statusFiles: string[];
  measure: StepRequest<"measure">;
}

/** One line of JSON. `file` is an index, and `data` is in base64. `statuses` comes last. */
export type FollowOutputEvent =
  { file: number; data: string } | { grown: number; full: boolean } | { statuses: string[]; full: boolean };

/** The sandbox has the same uid, so it can take away the right to read. It cannot replace a file that is mounted. */
function read(path: string, offset: number, maxBytes: number): Buffer {
  try {
    return readFileRange(path, { offset, maxBytes }).data;
  } catch {
    chmodSync(path, 0o644);
    return Buffer.alloc(0);
  }
}

/** Prints what is added to the files. When `input` ends, it prints the rest and then the status files. */
export async function followOutput(request: FollowOutputRequest, input: Readable, output: Writable): Promise<void> {
  const { runDir } = request.measure;
  const send = async (event: FollowOutputEvent): Promise<void> => {
    if (!output.write(`${JSON.stringify(event)}\n`)) await once(output, "drain");
  };
  const sendNewData = async (): Promise<void> => {
    for (const [index, file] of request.files.entries()) {
      while (file.offset < file.maxBytes) {
        const data = read(file.path, file.offset, Math.min(FOLLOW_CHUNK_BYTES, file.maxBytes - file.offset));
        if (data.length === 0) break;
        file.offset += data.length;
        await send({ file: index, data: data.toString("base64") });
      }
    }
  };
  const measureRegularly = async (): Promise<void> => {
    let last = { freeBytes: Number.POSITIVE_INFINITY, at: 0, full: false };
    while ((await sleep(DISK_POLL_MS, true, { ref: false })) && !input.readableEnded) {
      const now = { freeBytes: diskSpace(runDir).freeBytes, at: Date.now(), full: isDiskFull(runDir) };
      const hasMoved = Math.abs(now.freeBytes - last.freeBytes) >= MEASURE_AFTER.bytes || now.full !== last.full;
      if (!hasMoved && now.at - last.at < MEASURE_AFTER.ms) continue;
      last = now;
      const { bytes } = await measureWorkspaceGrowth(request.measure);
      if (!input.readableEnded) await send({ grown: bytes, full: now.full });
    }
  };
  measureRegularly().catch(() => {});
  for (input.resume(); !input.readableEnded; await sleep(POLL_MS)) await sendNewData();

  const paths = [...request.files.map(({ path }) => path), ...request.statusFiles];
  for (const path of paths) chmodSync(path, 0o644);
  await sendNewData();
  // Once the end is stored, the workspace counts as the agent's finished work.
  await tryRunProcess(["sync", "--file-system", runDir]);
  await send({
    statuses: request.statusFiles.map((path) => read(path, 0, MAX_STATUS_BYTES).toString()),
    full: isDiskFull(runDir),
  });
}
