import { AgentboxError } from "../../contract/errors.js";
import { type Git, joinWithNewlines } from "../../helper/git/git-runner.js";
import { formatBytes } from "../../util/units.js";
import { checkoutRefusedError, summariseGitStderr } from "./open-checkout.js";

/** These keep git's own memory small, whatever the size of the repository. */
const PACKING_CONFIG = {
  "core.bigFileThreshold": "16m",
  "core.packedGitLimit": "128m",
  "core.packedGitWindowSize": "32m",
  "pack.windowMemory": "64m",
};

/** A thin pack of what `revisions` reach, as git makes it. */
export async function* streamPack(git: Git, revisions: string[], maxBytes: number): AsyncGenerator<Buffer> {
  // With --shallow, git leaves out the files of every commit that the mirror has, and not only of the parents.
  const args = ["pack-objects", "-q", "--revs", "--thin", "--shallow", "--delta-base-offset", "--stdout"];
  const { child, ended } = git.with({ config: PACKING_CONFIG }).spawn(args, joinWithNewlines(revisions));
  try {
    let bytes = 0;
    for await (const chunk of child.stdout) {
      bytes += chunk.length;
      if (bytes > maxBytes) {
        const sentence = `The commits to upload are over the host's limits.upload (${formatBytes(maxBytes)}); use a shallow clone, or ask its admin to raise the limit.`;
        throw new AgentboxError("too_large", sentence);
      }
      yield chunk;
    }
    const { ok, stderr } = await ended;
    if (!ok)
      throw checkoutRefusedError(
        `Git cannot read the commits to upload (${summariseGitStderr(stderr)}); check them with git fsck.`,
      );
  } finally {
    child.kill();
    await ended;
  }
}
