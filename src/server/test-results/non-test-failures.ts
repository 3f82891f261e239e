// Signs that a check failed for more than its failing tests, or that those kept other things from running.
import { parse } from "unbash";
import { hasSeveralCommands } from "../../shell/keep-going-after-tests.js";
import { parseProgramCall } from "../../shell/parse-program-call.js";
import { commandWords, simpleCommands } from "../../shell/syntax.js";
import type { IncompleteResultsReason, TestResults } from "../store/records.js";
import type { TestRunnerResult } from "./runners/runner-output.js";

const STOPS_AT_FIRST_FAILURE =
  /--bail\b|--?fail-?fast\b|\b(unittest|manage\.py test)\b.* -[bcqv]*f[bcqv]*\b|\bmocha\b.* -b\b/;
const SCRIPT_GOES_ON_AFTER_TESTS =
  /\b(jest|vitest|mocha|pytest|unittest|node .*--test|(npm|pnpm|yarn)( run)? test\S*)( |$)/;

/** What the command, and the scripts that npm shows as it starts them, say about steps that were not reached. */
export function findEarlyStopInScripts(command: string, lines: string[]): IncompleteResultsReason | undefined {
  const scripts = lines.filter((line) => /^[>$] /.test(line));
  const commands = [...command.split("\n"), ...scripts].map((text) => text.replaceAll("--no-fail-fast", ""));
  if (commands.some((text) => STOPS_AT_FIRST_FAILURE.test(text))) return "stopped_early";
  // npm shows a script under a line that ends in its name.
  const testScripts = new Set(
    scripts.flatMap((script, n) =>
      SCRIPT_GOES_ON_AFTER_TESTS.test(script) ? (/^> (?:\S*@\S* )?(\S+)/.exec(scripts[n - 1] ?? "")?.[1] ?? []) : [],
    ),
  );
  const runsTests = (step: string): boolean =>
    SCRIPT_GOES_ON_AFTER_TESTS.test(step) ||
    testScripts.has(/\b(?:npm|pnpm|yarn)(?: run)? (\S+)/.exec(step)?.[1] ?? "");
  const inline = simpleCommands(parse(command)).flatMap((each) => parseProgramCall(commandWords(each)).shellCode ?? []);
  const chained = [...scripts, ...inline].flatMap((script) => script.split("&&").slice(0, -1));
  return chained.some(runsTests) ? "steps_not_run" : undefined;
}

/** The errors that make, and whatever ran after the tests, printed. Numbers are left out, since any edit moves them. */
export function findNonTestErrors(lines: string[], printed: TestRunnerResult[]): string[] {
  const testsEnd = printed.reduce(
    (last, { summaryLine = 0 }) => Math.max(last, summaryLine),
    printed.length > 0 ? 0 : lines.length,
  );
  const isRunnersOwn = (n: number): boolean =>
    /^(\s|FAIL$|[#ℹ] |test at |✖ failing tests|Snapshots:|npm (error|ERR!) |error: (\d+ targets?|(doc)?test) failed)/.test(
      lines[n] ?? "",
    ) || (lines[n - 1] ?? "").startsWith("test at ");
  return lines
    .filter(
      (line, n) =>
        /^make\S*: \*\*\* /.test(line) || (n > testsEnd && /error|fail|\w:\d+:/i.test(line) && !isRunnersOwn(n)),
    )
    .map((line) => line.replace(/\d+/g, "0"));
}

/** `npm test --workspaces` goes on after a member fails, and that member's runner may be one that we do not recognise. */
export function findFailedWorkspaces(lines: string[]): string[] {
  return lines.flatMap((line) => /^npm (?:error|ERR!) +(?:in )?(workspace:? @?[^@]+)/.exec(line)?.[1] ?? []);
}

export function readFailedSteps(record: string | undefined, exitCode: number): TestResults["failedSteps"] {
  if (record === undefined) return exitCode === 0 ? [] : [{ step: 0, code: exitCode }];
  return record
    .trim()
    .split("\n", 1000)
    .map((line) => {
      const [step = 0, code = 0] = line.split(" ", 2).map((word) => Number(word) || 0);
      return { step, code };
    });
}

/** Step 0 is a command that the check could not go on after. */
export function findEarlyStopInSteps(
  command: string,
  failedSteps: TestResults["failedSteps"],
): IncompleteResultsReason | undefined {
  if (!failedSteps.some(({ step }) => step === 0) || !hasSeveralCommands(command)) return undefined;
  return failedSteps.length > 1 ? "other_failure" : "steps_not_run";
}

/** How many commands the failing tests can account for. One command gives a run for each package, target or report. */
export function countFailedTestCommands(runs: TestRunnerResult[]): number {
  const failed = runs.filter(({ tests }) => tests.some(({ status }) => status === "failed"));
  return new Set(failed.map(({ runner }, n) => (["go", "cargo", "junit"].includes(runner) ? runner : n))).size;
}
