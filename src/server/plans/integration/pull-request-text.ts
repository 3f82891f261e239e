import type { IntegratedTask, Integration } from "../../../contract/public/integration.js";
import { FLAG_MESSAGES } from "../../../contract/public/review-flags.js";
import type { Usage } from "../../../contract/public/token-usage.js";
import { pluralize } from "../../../util/format-count.js";
import { toForgeSafeCodeBlock } from "../../publishing/forge-safe-text.js";
import type { PullRequestText } from "../../publishing/publish-branch.js";
import { describeChecks, describeCost } from "../../publishing/pull-request-body.js";

/** Together, and doubled by `toForgeSafeCodeBlock`, they stay below the 65,536 characters that GitHub takes. */
const MAX_CHARS = { included: 18_000, leftOut: 10_000, command: 600 };

export interface IntegrationDescription {
  id: string;
  integration: Integration;
  /** The first line of a task's commit message. It is untrusted. */
  subjectOf(task: IntegratedTask): string | undefined;
  usage: Usage;
}

/** Only agentbox's own words stand outside the body's code blocks. */
export function describePullRequest({ id, integration, subjectOf, usage }: IntegrationDescription): PullRequestText {
  const { commit = "", checks, review_flags: flags = [], included, left_out } = integration;
  const name = (task: IntegratedTask): string => {
    const own = task.handle ?? task.branch;
    const subject = subjectOf(task) ?? task.label;
    return subject ? `${subject} (${own})` : `${own}`;
  };
  const includedLines = included.map(
    (task) => `- ${name(task)}${task.review_flags ? `: flagged ${task.review_flags.join(", ")}` : ""}`,
  );
  const leftOutLines = left_out.map((task) => `- ${name(task)}: ${task.reason}`);
  const body = [
    `This is the merged work of the agentbox batch \`${id}\`, with one commit for each task. Each run of the batch rewrites this description.`,
    "### Verdict",
    `The branch at ${commit.slice(0, 12)}: ${describeChecks(checks)}`,
    ...(checks?.command ? [toForgeSafeCodeBlock(checks.command, MAX_CHARS.command)] : []),
    "### Review flags",
    flags.map((code) => `- \`${code}\`: ${FLAG_MESSAGES[code]}`).join("\n") || "None.",
    "### Included",
    toForgeSafeCodeBlock(includedLines.join("\n"), MAX_CHARS.included),
    ...(left_out.length > 0 ? ["### Left out", toForgeSafeCodeBlock(leftOutLines.join("\n"), MAX_CHARS.leftOut)] : []),
    "### Cost",
    describeCost(usage),
  ].join("\n\n");
  const first = (included[0] && subjectOf(included[0])) ?? id;
  return {
    title: included.length === 1 ? first : `${first} (and ${pluralize(included.length - 1, "other change")})`,
    body,
  };
}
