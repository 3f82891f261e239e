import { open } from "node:fs/promises";
import { MIB } from "../../util/units.js";
import { latin1ToBuffer } from "../fs-and-paths.js";
import { Git, joinWithNewlines } from "../git/git-runner.js";
import { filterExistingCommits } from "../git/plumbing-commands.js";
import { THIN_PACK_ARGS } from "../repository/thin-pack.js";
import { diskFullStepError, repositoryRefusedError } from "../step-error.js";
import type { StepFunction } from "../step-types.js";

/** A user must be able to fetch their work from a disk that is below its limit, so that gc can then remove it. */
const ALWAYS_ALLOWED_BYTES = 64 * MIB;

/** Writes a thin pack of these commits, without what the client has. */
export const sendPack: StepFunction<"send-pack"> = async ({ gitDir, pack, commits, have, maxBytes }) => {
  const git = new Git({ gitDir });
  const present = new Set(await filterExistingCommits(git, [...commits, ...have]));
  if (!commits.every((id) => present.has(id))) {
    throw repositoryRefusedError("The mirror no longer has the task's commits.");
  }
  const revisions = [...commits, ...have.filter((id) => present.has(id)).map((id) => `^${id}`)];
  const file = await open(pack, "w");
  try {
    let bytes = 0;
    for await (const text of git.stream(THIN_PACK_ARGS, joinWithNewlines(revisions))) {
      bytes += text.length;
      if (bytes > Math.max(maxBytes, ALWAYS_ALLOWED_BYTES)) throw diskFullStepError(undefined);
      await file.appendFile(latin1ToBuffer(text));
    }
  } finally {
    await file.close();
  }
  return {};
};
