import { open } from "node:fs/promises";
import { findEventReader } from "../../agents/index.js";
import { errnoOf } from "../../util/errors.js";
import { KIB } from "../../util/units.js";
import type { ServerContext } from "../context.js";
import type { AgentJob } from "../store/records.js";
import { EventStream, START_OF_STREAM } from "./event-stream.js";

const CHUNK_BYTES = 64 * KIB;

/** The stream of a run's stdout, from where the store says that it was left. */
export function resumeStream({ config, store }: ServerContext, run: string, job: AgentJob): EventStream {
  return new EventStream(findEventReader(job.agent), config.limits, store.tails.find(run) ?? START_OF_STREAM);
}

/** Feeds the stream all that the file holds beyond its position. */
export async function catchUp(stream: EventStream, path: string): Promise<void> {
  const file = await open(path).catch((error) => {
    if (errnoOf(error) !== "ENOENT") throw error;
  });
  if (!file) return;
  try {
    const buffer = Buffer.allocUnsafe(CHUNK_BYTES);
    while (!stream.state.breach) {
      const { bytesRead } = await file.read(buffer, 0, buffer.length, stream.position);
      if (bytesRead === 0) break;
      stream.feed(buffer.subarray(0, bytesRead));
    }
  } finally {
    await file.close();
  }
}
