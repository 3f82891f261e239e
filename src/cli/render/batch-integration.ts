import type { IntegratedTask, Integration, LeftOutTask } from "../../contract/public/integration.js";
import { formatCount } from "../../util/format-count.js";
import {
  escapeNewlines,
  labelledLine,
  type OptionalLine,
  renderPublishStatus,
  renderWarnings,
  rewordMessageForCli,
  shortSha,
} from "./format.js";
import { shortenName } from "./task-name.js";

const nameOf = ({ label, handle, branch }: IntegratedTask): string => shortenName(label ?? handle ?? branch ?? "");

function checksText({ checks }: Integration): string {
  if (!checks) return "none ran on the merged work";
  if (!checks.passed) return `failed: ${checks.command}`;
  return `${checks.base_failures_allowed ? "no worse than the base" : "passed"}: ${checks.command}`;
}

function leftOutLine(task: LeftOutTask): string {
  const { label, handle, reason, message, check } = task;
  const name = label !== undefined && handle ? `${nameOf(task)} (${handle})` : nameOf(task);
  const output = check ? ` See \`agentbox explain ${check}\`.` : "";
  return `  ${name}: ${reason}. ${escapeNewlines(rewordMessageForCli(message))}${output}`;
}

/** The integrated branch, and what was left out of it and why. */
export function renderIntegration(integration: Integration): OptionalLine[] {
  const { branch, commit, included, left_out, review_flags, warnings = [] } = integration;
  const total = included.length + left_out.length;
  const held = `${formatCount(included.length)} of ${formatCount(total)} ${total === 1 ? "branch" : "branches"}`;
  const repaired = included.filter((task) => task.repaired).map(nameOf);
  return [
    branch ? `Integrated ${held} into ${branch}.` : "No work could be integrated, so there is no branch.",
    labelledLine("commit", commit && shortSha(commit)),
    branch && labelledLine("checks", checksText(integration)),
    labelledLine("repaired", repaired.join(", ")),
    labelledLine("review", review_flags?.join(", ")),
    ...renderPublishStatus(integration),
    ...renderWarnings(warnings),
    left_out.length > 0 && "\nLeft out:",
    ...left_out.map(leftOutLine),
  ];
}
