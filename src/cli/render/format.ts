// Helpers for the text that the CLI prints for people.

import { replaceFieldNamesWithTitles } from "../../contract/next-step-advice.js";
import type { Result, Warning } from "../../contract/public/results.js";
import type { Usage } from "../../contract/public/token-usage.js";
import { formatCount, pluralize } from "../../util/format-count.js";
import { wholePercent } from "../../util/units.js";

/** `joinLines` leaves out a line that is `false` or undefined. */
export type OptionalLine = string | false | undefined;

export const joinLines = (lines: OptionalLine[]): string => lines.filter((line) => typeof line === "string").join("\n");
export const formatSeconds = (value: number): string => `${value.toFixed(1)}s`;
export const shortSha = (commit: string): string => commit.slice(0, 12);
export const escapeNewlines = (text: string): string => text.replaceAll("\n", "\\n");
export const labelledLine = (name: string, value: OptionalLine): OptionalLine =>
  value ? `  ${name.padEnd(10)}${escapeNewlines(value)}` : undefined;

/** Prefixes every line of untrusted text with a bar, so that none can be mistaken for our own output. */
export function quoteUntrusted(title: string, text: string | undefined): OptionalLine {
  if (!text?.trim()) return undefined;
  const lines = text.trimEnd().split(/\r?\n/);
  return `\n${title} (untrusted):\n${lines.map((line) => `  | ${line}`).join("\n")}`;
}

export function formatTokens({ total_tokens, estimated }: { total_tokens: number; estimated: boolean }): string {
  return `${estimated ? "~" : ""}${formatCount(total_tokens)}`;
}

/** Half a cent rounds up, as it does in the dashboard. Without the nudge, the float nearest to 1.085 would round down. */
export const formatUsd = (usd: number | undefined): string =>
  typeof usd === "number" ? `$${(usd + 1e-10).toFixed(usd < 1 ? 4 : 2)}` : "-";

/** A `+` marks a cost that leaves out work on a model without a price. */
export const formatCost = (usd: number | undefined, isPartial: boolean): string =>
  `${formatUsd(usd)}${usd !== undefined && isPartial ? "+" : ""}`;

export const formatPercent = (rate: number | undefined): string =>
  rate === undefined ? "-" : `${wholePercent(rate)}%`;

export const formatTokensPerSecond = (tokensPerSecond: number | undefined): string =>
  tokensPerSecond === undefined ? "-" : tokensPerSecond.toFixed(tokensPerSecond < 10 ? 1 : 0);

export function formatElapsedTime(seconds: number | undefined): string {
  if (typeof seconds !== "number") return "-";
  if (seconds < 59.95) return `${seconds.toFixed(1)}s`;
  const [amount, large, small] =
    seconds < 3599.5 ? [Math.round(seconds), "m", "s"] : [Math.round(seconds / 60), "h", "m"];
  return `${Math.floor(amount / 60)}${large}${String(amount % 60).padStart(2, "0")}${small}`;
}

/** Options that messages name as the API does. After a dot, the same word is a key of the config. */
const OPTION_NAME =
  /(?<![\w./-])(retry_failed|batch_token_budget|batch_max_cost_usd|max_turns|token_budget|max_cost_usd|json_schema|base_ref|setup_from_branch|pull_request|publish_failed|from_issue|from_review)(?![\w/-]|\.\w)/g;

/** The server's messages name fields, options and operations. A person at a terminal has titles, flags and commands. */
export function rewordMessageForCli(message: string): string {
  return replaceFieldNamesWithTitles(message)
    .replace(OPTION_NAME, (name) => `--${name.replaceAll("_", "-")}`)
    .replace(/\brun_checks\b/, "agentbox check")
    .replace("Give checks: auto", "Give --checks auto")
    .replace(" (deliver_task)", "");
}

export const renderWarnings = (warnings: Warning[]): OptionalLine[] =>
  warnings.map(({ message }) => labelledLine("warning", rewordMessageForCli(message)));

export function renderPublishStatus({
  publish,
  pull_request,
}: Pick<Result, "publish" | "pull_request">): OptionalLine[] {
  const pushed = publish?.commit && `pushed ${shortSha(publish.commit)}`;
  return [
    labelledLine("publish", publish?.message ? `${publish.status}: ${rewordMessageForCli(publish.message)}` : pushed),
    labelledLine("PR", pull_request?.url),
  ];
}

export function formatTokenUsage(usage: Usage): string {
  const fresh = usage.input_tokens + usage.cache_write_tokens;
  const parts = `${formatCount(fresh)} in, ${formatCount(usage.cache_read_tokens)} cached, ${formatCount(usage.output_tokens)} out`;
  const cost = usage.cost_usd === undefined ? "" : `, $${usage.cost_usd.toFixed(4)}`;
  const unpriced = usage.unpriced_tokens ? ` plus ${pluralize(usage.unpriced_tokens, "unpriced token")}` : "";
  const tokens = `${usage.estimated ? "about " : ""}${pluralize(usage.total_tokens, "token")}`;
  return `${tokens} (${parts}) in ${pluralize(usage.requests, "request")}${cost}${unpriced}`;
}
