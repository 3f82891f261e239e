import { open } from "node:fs/promises";
import { findEventReader } from "../../agents/index.js";
import { errnoOf } from "../../util/errors.js";
import { KIB } from "../../util/units.js";
import type { ServerContext } from "../context.js";
import { AgentOutputParser, START_OF_STREAM } from "../run-files/output-parser.js";
import type { AgentJob } from "../store/records.js";

const CHUNK_BYTES = 64 * KIB;

/** The stream of a run's stdout, from where the store says that it was left. */
export function resumeOutputParser({ config, store }: ServerContext, run: string, job: AgentJob): AgentOutputParser {
  return new AgentOutputParser(findEventReader(job.agent), config.limits, store.tails.find(run) ?? START_OF_STREAM);
}

/** Feeds the stream all that the file holds beyond its position. */
export async function parseNewOutput(stream: AgentOutputParser, path: string): Promise<void> {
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
