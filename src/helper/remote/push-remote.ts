import { Git } from "../git/git-runner.js";
import { isAncestor } from "../git/plumbing-commands.js";
import { resolveCommitId } from "../repository/resolve-repository.js";
import { repositoryRefusedError, StepError } from "../step-error.js";
import type { StepFunction } from "../step-types.js";
import { withGatewayRelayUrl, withHttpAllowed } from "./connect-remote.js";
import { HEADS_REF_PREFIX, ORIGIN_REF_PREFIX, PUSHED_REF_PREFIX, removeStaleLocks, updateRefs } from "./remote-refs.js";

const REJECTED =
  "The remote's server refused the push, as a hook or a rule for the branch may; the launcher's log has its reason.";

/** Pushes one commit to an agent's branch. It overwrites nothing but `replaces`, and only if the branch is exactly there. */
export const pushRemote: StepFunction<"push-remote"> = (request) =>
  withGatewayRelayUrl(request.socket, async (url) => {
    const { gitDir, branch, replaces } = request;
    const git = new Git({ gitDir, config: { "core.fsync": "reference" } });
    removeStaleLocks(git);
    const commit = await resolveCommitId(git, request.commit ?? HEADS_REF_PREFIX + branch);
    if (!commit) throw repositoryRefusedError(`The mirror has no branch ${branch}; it may have been cleaned up.`);
    const push = (...flags: string[]): ReturnType<Git["tryRun"]> =>
      withHttpAllowed(git).tryRun([
        "push",
        "--porcelain",
        "--no-verify",
        ...flags,
        url,
        `${commit}:${HEADS_REF_PREFIX}${branch}`,
      ]);
    const leased =
      replaces === undefined ? undefined : await push(`--force-with-lease=${HEADS_REF_PREFIX}${branch}:${replaces}`);
    // If the branch is no longer there, a plain push may still do, or says what is in the way.
    const { ok, stdout, stderr } = leased && !leased.stdout.includes("(stale info)") ? leased : await push();
    const [, flag, summary = ""] = /^([ *=!+])\t\S+\t(.*)$/m.exec(stdout.toString("latin1")) ?? [];
    if (ok) {
      await updateRefs(git, new Map([ORIGIN_REF_PREFIX, PUSHED_REF_PREFIX].map((prefix) => [prefix + branch, commit])));
      return { status: flag === "=" ? "present" : "pushed", commit };
    }
    const cause = new Error(`${summary}\n${stderr}`);
    if (summary.startsWith("[remote rejected]")) throw new StepError("repository_refused", REJECTED, { cause });
    if (!summary.startsWith("[rejected]")) throw cause;
    // If the remote is at a commit that the mirror lacks, what the last fetch saw says nothing.
    const theirs = summary.includes("fetch first") ? undefined : await resolveCommitId(git, ORIGIN_REF_PREFIX + branch);
    return theirs && (await isAncestor(git, commit, theirs))
      ? { status: "present", commit: theirs }
      : { status: "blocked", commit };
  });
