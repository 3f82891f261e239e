import { MAX_COMMIT_MESSAGE_CHARS } from "../../contract/internal/helper-constants.js";
import type { Contribution } from "../../contract/internal/merge-api.js";
import { GIT_IDENTITY, type Git } from "../git/git-runner.js";
import { openUserRepository, recheckRepository } from "../repository/open-repository.js";
import { openForTrialMerge } from "../repository/trial-merge.js";
import type { StepFunction, StepRequest, StepResult } from "../step-types.js";

const MAX_LOG_BYTES = 1 << 20;
const MAX_NAME_CHARS = 200;
const MAX_CO_AUTHORS = 5;

interface LoggedCommit {
  name: string;
  email: string;
  message: string;
}

/** The first commit's message and author, then the other messages as a list, as forges write a squashed commit. */
function squashMessages([first, ...others]: LoggedCommit[]): Pick<Contribution, "message" | "author"> {
  if (!first) return { message: "Merge a branch" };
  const helpers = others.filter(({ email }) => email !== first.email && email !== GIT_IDENTITY.email);
  const credits = [...new Set(helpers.map(({ name, email }) => `Co-authored-by: ${name} <${email}>`))];
  const trailers = credits.slice(0, MAX_CO_AUTHORS).join("\n");
  const text = [first.message, ...others.map(({ message }) => `* ${message}`)].join("\n\n");
  const room = MAX_COMMIT_MESSAGE_CHARS - trailers.length - "…\n\n".length;
  const body = text.length > room ? `${text.slice(0, room)}…` : text;
  return { message: `${body}\n\n${trailers}`.trimEnd(), author: { name: first.name, email: first.email } };
}

async function listOwnCommits(git: Git, tip: string, without: string[]): Promise<LoggedCommit[]> {
  const args = [
    "log",
    "-z",
    "--reverse",
    "--topo-order",
    "--no-merges",
    "--format=%an%n%ae%n%B",
    tip,
    "--not",
    ...without,
  ];
  const records = (await git.readAtMost(args, MAX_LOG_BYTES)).stdout.toString().split("\0").filter(Boolean);
  return records.map((record) => {
    const [name = "", email = "", ...lines] = record.split("\n");
    return {
      name: name.slice(0, MAX_NAME_CHARS),
      email: email.slice(0, MAX_NAME_CHARS),
      message: lines.join("\n").trim(),
    };
  });
}

async function readBranch(
  git: Git,
  onto: string,
  tip: string | undefined,
  known: StepRequest<"read-branches">["branches"][number]["known"],
  allTips: Set<string | undefined>,
): Promise<StepResult<"read-branches">["branches"][number]> {
  if (known && (tip ?? known.tip) === known.tip) return { ...known, message: "" };
  if (!tip) return { problem: "missing" };
  // With the task's base as a further commit, this is that base, unless the user has rebased the branch or merged into it.
  const bases = known && (await git.tryRun(["cat-file", "-e", known.base])).ok ? [onto, known.base] : [onto];
  const { ok, stdout } = await git.tryRun(["merge-base", tip, ...bases]);
  if (!ok) return { problem: "unrelated" };
  const base = stdout.toString().trim();
  if (known) return { base, tip, message: "" };
  // A branch that is stacked on another of the list adds only what it has beyond that one.
  const history = allTips.size > 1 ? await git.lines(["rev-list", "--topo-order", tip, `^${onto}`]) : [];
  const below = history.find((commit) => commit !== tip && allTips.has(commit));
  return { base: below ?? base, tip, ...squashMessages(await listOwnCommits(git, tip, [onto, below ?? base])) };
}

/** Says what each branch would add to `onto`. */
export const readBranchContributions: StepFunction<"read-branches"> = async (request, tmp) => {
  const { onto, branches } = request;
  const location = recheckRepository(request);
  const git = openForTrialMerge(location, onto, tmp);
  const names = branches.map(({ ref }) => Buffer.from(`${ref}^{commit}`).toString("latin1"));
  const refs = openUserRepository(location.common_dir, tmp);
  const lines = await refs.lines(["cat-file", "--batch-check=%(objectname)", "--buffer"], names);
  const tips = lines.map((line) => /^[0-9a-f]+$/.exec(line)?.[0]);
  const allTips = new Set(tips);
  const found = [];
  for (const [n, { known }] of branches.entries()) {
    found.push(await readBranch(git, onto, tips[n], known, allTips));
  }
  return { branches: found };
};
