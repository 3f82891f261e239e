// What the server's explanations and the CLI's text have in common when they tell a person what to do next.

import { shellQuote } from "../util/shell-quote.js";
import type { FailureKind } from "./errors.js";
import type { Result } from "./public/results.js";

/** Text in parentheses or quotes comes from elsewhere, and may have semicolons of its own. */
const QUOTED = /\([^()]*\)|"[^"]*"|`[^`]*`/g;

/** Splits one of our messages, which read "cause; advice.", into two sentences. Some messages have no advice. */
export function splitCauseAndAdvice(message: string): { cause: string; advice?: string } {
  const at = message.replace(QUOTED, (quoted) => "_".repeat(quoted.length)).indexOf("; ");
  if (at <= 0) return { cause: message };
  // The name of a setting or of our command keeps its case.
  const advice = message
    .slice(at + 2)
    .replace(/^(?!agentbox)[a-z](?=[a-z]*([ ,]|\.?$))/, (first) => first.toUpperCase());
  return { cause: `${message.slice(0, at)}.`, advice };
}

const FIELD_TITLES: Record<string, string> = {
  check_output: "the checks' output",
  output_tail: "the checks' output",
  error_detail: "the details",
};

/** A message names the fields of a result. This gives it to a reader who sees titles instead. */
export function replaceFieldNamesWithTitles(message: string): string {
  return message
    .replace(/\buntrusted\.(\w+)/g, (_, field: string) => FIELD_TITLES[field] ?? `the ${field.replaceAll("_", " ")}`)
    .replace(" under untrusted", "");
}

/** The shell's exit code for a command that does not exist. */
export const COMMAND_NOT_FOUND_EXIT_CODE = 127;

/** Running out of time or memory counts as failing a check. Any other kind means that the check could not run. */
export function countsAsCheckVerdict(kind: FailureKind | undefined): boolean {
  return kind === undefined || kind === "checks_failed" || kind === "timeout" || kind === "out_of_memory";
}

/** A follow-up resumes the same conversation, with the same set-up, so it would fail in the same way. */
const REPEATED_BY_FOLLOW_UP: (FailureKind | undefined)[] = ["context_overflow", "setup_failed", "dependency_failed"];

export const REDIRECTED_WARNING = {
  code: "redirected",
  message: "It was redirected by a follow-up, which goes on with its files; wait for the task by its handle.",
};

export const wasRedirected = ({ warnings = [] }: Partial<Pick<Result, "warnings">>): boolean =>
  warnings.some(({ code }) => code === REDIRECTED_WARNING.code);

export const followUpCanHelp = (kind: FailureKind | undefined): boolean => !REPEATED_BY_FOLLOW_UP.includes(kind);

export const followUpCommand = (handle: string): string =>
  `agentbox dispatch continue ${handle} --prompt 'WHAT TO DO NEXT'`;

/** Whether the commit that holds a task's work never reached its branch. */
export function hasUndeliveredCommit({ runs = [], commit }: Partial<Pick<Result, "runs" | "commit">>): boolean {
  const attempt = runs.find(({ chosen }) => chosen)?.attempt;
  const work = runs.findLast((run) => run.attempt === attempt && run.commit)?.commit;
  return work !== undefined && work !== commit;
}

/** Whether a push or a pull request is missing that the task's outcome called for. */
export function needsPublishing({ publish }: Pick<Result, "publish">): boolean {
  return publish?.status === "failed" || publish?.status === "held";
}

/** Runs a task's checks on its branch again. After a timeout, they get the longest time that is allowed. */
export function recheckCommand(repo: string, branch: string, checks: Partial<Result["checks"]> = {}): string {
  const { command, timed_out } = checks;
  // A result cuts a long command short, and one of several lines cannot be shown on one.
  const whole = command !== undefined && !/\n|…$/.test(command) ? command : "YOUR TESTS";
  return `agentbox check ${branch} --repo ${shellQuote(repo)} --command ${shellQuote(whole)}${timed_out ? " --timeout 0" : ""}`;
}
