import {
  followUpCanHelp,
  followUpCommand,
  hasUndeliveredCommit,
  needsPublishing,
  recheckCommand,
  wasRedirected,
} from "../../contract/next-step-advice.js";
import type { CheckResult, Result } from "../../contract/public/results.js";
import { shellQuote } from "../../util/shell-quote.js";
import { labelledLine, type OptionalLine, shortSha } from "./format.js";

function underHeading(lines: OptionalLine[]): OptionalLine[] {
  return lines.some(Boolean) ? ["\nNext:", ...lines] : [];
}

function runningSteps(handle: string): OptionalLine[] {
  return underHeading([
    labelledLine("wait", `agentbox dispatch wait ${handle}`),
    labelledLine("watch", `agentbox watch ${handle}`),
    labelledLine("cancel", `agentbox dispatch cancel ${handle}`),
  ]);
}

function branchSteps({ repo, base, branch_base, checks, warnings }: Result, branch: string): OptionalLine[] {
  const folder = shellQuote(repo);
  const hasTests = warnings.some(({ code }) => code === "unverified");
  const cleanUp = `agentbox cleanup ${branch} --repo ${folder}`;
  return [
    labelledLine("review", `git -C ${folder} diff ${shortSha(branch_base ?? base)} ${branch}`),
    !checks &&
      labelledLine("test", `agentbox check ${branch} --repo ${folder}${hasTests ? "" : " --command 'YOUR TESTS'"}`),
    checks?.timed_out && labelledLine("recheck", recheckCommand(repo, branch, checks)),
    // A branch that fails its checks is not to be merged, and cleanup refuses an unmerged branch without force.
    ...(checks?.passed === false
      ? [labelledLine("discard", `${cleanUp} --force`)]
      : [labelledLine("merge", `git -C ${folder} merge --no-ff ${branch}`), labelledLine("clean up", cleanUp)]),
  ];
}

function pullRequestSteps(handle: string): OptionalLine[] {
  return [labelledLine("reviewed", `agentbox dispatch continue ${handle} --from-review`)];
}

/** The commands that make sense after this result of a task. */
export function taskNextSteps(result: Result): OptionalLine[] {
  const { state, handle, kind, branch, exit_code } = result;
  if (state === "running" || wasRedirected(result)) return runningSteps(handle);
  const explain = state === "failed" && labelledLine("explain", `agentbox explain ${handle}`);
  if (result.evaluation) return underHeading([explain]);
  if (hasUndeliveredCommit(result))
    return underHeading([explain, labelledLine("deliver", `agentbox deliver ${handle}`)]);
  const agentRan = branch !== undefined || exit_code !== undefined;
  const canFollowUp = state !== "completed" && agentRan && followUpCanHelp(kind);
  return underHeading([
    explain,
    canFollowUp && labelledLine("follow up", followUpCommand(handle)),
    needsPublishing(result) && labelledLine("publish", `agentbox deliver ${handle}`),
    ...(result.pull_request ? pullRequestSteps(handle) : branch ? branchSteps(result, branch) : []),
  ]);
}

export function checkNextSteps({ state, handle, untrusted }: CheckResult): OptionalLine[] {
  if (state === "running") return runningSteps(handle);
  const isCut = state === "failed" && untrusted.truncated;
  return underHeading([isCut && labelledLine("output", `agentbox dispatch output ${handle} --artifact check_output`)]);
}
