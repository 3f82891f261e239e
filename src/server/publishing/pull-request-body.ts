import type { DiffStats, Result } from "../../contract/public/results.js";
import { FLAG_MESSAGES, type FlagCode } from "../../contract/public/review-flags.js";
import { formatTestCounts, formatTestNames } from "../../contract/public/test-results-text.js";
import type { Usage } from "../../contract/public/token-usage.js";
import { unpricedTokens } from "../../contract/public/unpriced-tokens.js";
import { pluralize } from "../../util/format-count.js";
import { toForgeSafeCodeBlock } from "./forge-safe-text.js";

export const MAX_SHOWN_PROMPT_CHARS = 6000;
/** Together, and doubled by `toForgeSafeCodeBlock`, they stay below the 65,536 characters that GitHub takes. */
const MAX_CHARS = { followUp: 1000, report: 6000, checkOutput: 3000, list: 2000, line: 600 };
const MAX_FOLLOW_UPS = 5;

type Verdict = Pick<Result, "state" | "kind" | "checks">;

/** All that a pull request says of a task's branch. Every string but `handle` and `commit` is untrusted. */
export interface BranchDescription {
  handle: string;
  issue?: number | undefined;
  /** The task, and then its follow-ups. */
  prompts: string[];
  /** The commit that is pushed. All but `usage`, `models` and `unpushed` describes it. */
  commit: string;
  verdict: Verdict;
  changes: DiffStats | undefined;
  flags: FlagCode[];
  untrusted: Result["untrusted"];
  /** The latest follow-up, if its work is not on the remote. */
  unpushed?: (Verdict & { held: boolean }) | undefined;
  usage: Usage;
  /** Such as "claude on qwen". */
  models: string[];
}

export function describeChecks(checks: Verdict["checks"]): string {
  if (!checks) return "No checks were run.";
  const tests = formatTestCounts(checks.tests);
  const outcome = checks.passed ? "passed" : checks.timed_out ? "timed out" : "failed";
  const allowed = checks.base_failures_allowed ? ", but only because the tests that fail also fail on the base" : "";
  return `The checks ${outcome}${allowed}${tests ? ` (${tests})` : ""}.`;
}

function describeVerdict({ state, kind, checks }: Verdict): string {
  const outcome = state === "failed" ? `Failed (\`${kind}\`)` : state === "cancelled" ? "Cancelled" : "Completed";
  return `**${outcome}.** ${describeChecks(checks)}`;
}

export function describeCost(usage: Usage): string {
  const tokens = `${usage.estimated ? "about " : ""}${pluralize(usage.total_tokens, "token")} in ${pluralize(usage.requests, "request")}`;
  if (usage.cost_usd === undefined) return `No price is known for its ${tokens}.`;
  const unpriced = unpricedTokens(usage);
  return `$${usage.cost_usd.toFixed(4)} for ${tokens}${unpriced ? `, of which ${pluralize(unpriced, "token")} had no price` : ""}.`;
}

function quote(title: string, text: string | undefined, maxChars: number, keep?: "tail"): string[] {
  return text?.trim() ? [title, toForgeSafeCodeBlock(text, maxChars, keep)] : [];
}

function verdictSection({ verdict, unpushed, commit, changes, untrusted }: BranchDescription): string[] {
  const size = changes
    ? `, which changes ${pluralize(changes.files, "file")} (+${changes.insertions} -${changes.deletions})`
    : "";
  const why = unpushed?.held ? "The branch now changes CI configuration, so its" : "Its";
  return [
    "### Verdict",
    ...(unpushed ? [`The latest follow-up: ${describeVerdict(unpushed)} ${why} work was not pushed.`] : []),
    `The branch at ${commit.slice(0, 12)}${size}: ${describeVerdict(verdict)}`,
    ...quote("The checks:", verdict.checks?.command, MAX_CHARS.line),
    ...quote("Tests:", formatTestNames(untrusted?.tests), MAX_CHARS.list),
    ...quote("The end of the checks' output:", untrusted?.check_output, MAX_CHARS.checkOutput, "tail"),
  ];
}

function flagsSection({ flags, untrusted }: BranchDescription): string[] {
  const files = untrusted?.flagged?.map(({ path, flag }) => `${flag}: ${path.replaceAll("\n", "\\n")}`);
  return [
    "### Review flags",
    flags.map((code) => `- \`${code}\`: ${FLAG_MESSAGES[code]}`).join("\n") || "None.",
    ...quote("The files:", files?.join("\n"), MAX_CHARS.list),
  ];
}

function taskSection({ prompts: [task, ...followUps], issue }: BranchDescription): string[] {
  const skipped = Math.max(0, followUps.length - MAX_FOLLOW_UPS);
  return [
    "### Task",
    // With no keyword before it, this links to the issue and does not close it.
    ...(issue === undefined ? [] : [`It was taken from issue #${issue}.`]),
    toForgeSafeCodeBlock(task ?? "", MAX_SHOWN_PROMPT_CHARS),
    ...(skipped > 0 ? [`The list leaves out ${pluralize(skipped, "earlier follow-up")}.`] : []),
    ...followUps
      .slice(skipped)
      .flatMap((prompt, index) => quote(`Follow-up ${skipped + index + 1}:`, prompt, MAX_CHARS.followUp)),
  ];
}

/** A pull request's body, in Markdown. Only agentbox's own words stand outside its code blocks. */
export function buildPullRequestBody(branch: BranchDescription): string {
  return [
    `An agent wrote this branch, as the agentbox task \`${branch.handle}\`. Each follow-up rewrites this description.`,
    ...verdictSection(branch),
    ...flagsSection(branch),
    ...taskSection(branch),
    ...quote("### The agent's report", branch.untrusted?.report, MAX_CHARS.report, "tail"),
    "### Cost",
    describeCost(branch.usage),
    toForgeSafeCodeBlock(branch.models.join("\n"), MAX_CHARS.line),
  ].join("\n\n");
}
