import type { OnboardResult, ToolchainVersionReport } from "../../contract/public/onboard-api.js";
import {
  escapeNewlines,
  formatSeconds,
  joinLines,
  labelledLine,
  type OptionalLine,
  quoteUntrusted,
  renderWarnings,
  rewordMessageForCli,
  shortSha,
} from "./format.js";

const SHOWN_LINES = 30;

const lastLines = (text = ""): string => text.trimEnd().split("\n").slice(-SHOWN_LINES).join("\n");

function toolchainText({ tool, asked, source, used }: ToolchainVersionReport): string {
  return `${tool} ${used ?? "is missing"}${asked ? ` (${source} asks for ${asked})` : ""}`;
}

function verdict({ check }: OnboardResult): string {
  if (!check) return "not found";
  if (check.kind === "setup_failed") return "not run";
  if (check.state === "cancelled") return "cancelled";
  return `${check.passed ? "passed" : check.timed_out ? "timed out" : "failed"} in ${formatSeconds(check.duration_seconds)}`;
}

function nextStep({ check, causes }: OnboardResult, written: string | undefined): OptionalLine {
  const works = check?.passed && causes.length === 0;
  if (written)
    return `\nSaved ${escapeNewlines(written)}. ${works ? "Commit it, and every task runs these tests." : "Edit it, and run agentbox onboard again."}`;
  return works
    ? "\nGive a task --checks auto to run these tests, or save them for every task with agentbox onboard --write."
    : "\nagentbox onboard --write saves an .agentbox.yaml to edit. agentbox onboard uses your edits without a commit.";
}

export function renderOnboarding(result: OnboardResult, written: string | undefined): string {
  const { projects, check, untrusted } = result;
  const testsFailed = check && !check.passed && check.kind !== "setup_failed";
  const outputs = joinLines([
    quoteUntrusted("The end of set-up's output", lastLines(untrusted.setup_output)),
    testsFailed && quoteUntrusted("The end of the tests' output", lastLines(check.untrusted.output_tail)),
  ]);
  return joinLines([
    outputs !== "" && `${outputs.slice(1)}\n`,
    `${escapeNewlines(result.repo)} at ${shortSha(result.commit)}:`,
    projects.length === 0 && labelledLine("project", "none recognised"),
    ...projects.map(({ ecosystem, folder }) =>
      labelledLine("project", `${ecosystem} in ${folder || "the top folder"}`),
    ),
    ...result.toolchains.map((use) => labelledLine("toolchain", toolchainText(use))),
    labelledLine("services", result.services.join(", ")),
    labelledLine(
      "set-up",
      `${untrusted.setup_output === undefined ? "done" : "failed"} in ${formatSeconds(result.setup_seconds)}`,
    ),
    labelledLine("command", result.command),
    labelledLine("tests", verdict(result)),
    check?.kind === "setup_failed" && labelledLine("error", rewordMessageForCli(check.error ?? "")),
    ...renderWarnings(result.warnings),
    ...result.causes.map(({ message }) => labelledLine("cause", rewordMessageForCli(message))),
    nextStep(result, written),
  ]);
}
