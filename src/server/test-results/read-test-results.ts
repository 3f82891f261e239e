import { MIB } from "../../util/units.js";
import type { CheckJob, TestReportProblem, TestResults } from "../store/records.js";
import { mergeResultsByRunner, sanitiseTestName } from "./merge-runner-results.js";
import { withoutNestedRuns } from "./nested-runner-output.js";
import {
  countFailedTestCommands,
  findEarlyStopInScripts,
  findEarlyStopInSteps,
  findFailedWorkspaces,
  findNonTestErrors,
  readFailedSteps,
} from "./non-test-failures.js";
import { findBuildErrorOrEarlyStop, readCargoOutput, readGoOutput } from "./runners/compiled-languages.js";
import { readJestOutput, readMochaOutput, readVitestOutput } from "./runners/javascript.js";
import { MAX_TESTS, readJunitReport } from "./runners/junit.js";
import { readNodeSpecOutput, readTapOutput } from "./runners/node-test.js";
import { readPytestOutput, readUnittestOutput, readUnittestRecord } from "./runners/python.js";
import type { OutputReader, TestRunnerResult } from "./runners/runner-output.js";

/** images/check/run-check.sh writes one byte more than this. */
export const MAX_REPORTS_BYTES = 64 * MIB;
const MAX_REPORTS = 20_000;
const MAX_LINES = 250_000;
/** This also bounds the time that a pattern can take on a line. */
const MAX_LINE_CHARS = 500;
const MAX_OTHER_FAILURES = 1000;

const OUTPUT_READERS: OutputReader[] = [
  readPytestOutput,
  readUnittestOutput,
  readTapOutput,
  readNodeSpecOutput,
  readJestOutput,
  readVitestOutput,
  readMochaOutput,
  readGoOutput,
  readCargoOutput,
];

/** All that a check left behind. `reports` is what images/check/run-check.sh wrote. */
export interface CheckEvidence {
  job: Pick<CheckJob, "command" | "testReport" | "keepGoing">;
  exitCode: number;
  output: string;
  reports: string;
  reportsAreCut?: boolean;
}

function toLines(text: string, maxLines = MAX_LINES): string[] {
  return text.split("\n", maxLines).map((line) => line.slice(0, MAX_LINE_CHARS).trimEnd());
}

function splitReports(reports: string): { ofKind(kind: string): string[]; isCut: boolean } {
  const records = reports.split("\0", MAX_REPORTS + 1);
  return {
    ofKind: (kind) =>
      records.filter((record) => record.startsWith(`${kind}\n`)).map((record) => record.slice(kind.length + 1)),
    isCut: records.length > MAX_REPORTS,
  };
}

async function readJunitReports(texts: string[]): Promise<TestRunnerResult[] | TestReportProblem> {
  const runs: TestRunnerResult[] = [];
  let tests = 0;
  for (const text of texts) {
    const report = await readJunitReport(text);
    if (report === "malformed") return report;
    if (report === "not_junit") continue;
    runs.push(report);
    tests += report.tests.length;
    if (tests > MAX_TESTS) return "too_large";
  }
  if (runs.length === 0) return texts.length === 0 ? "absent" : "malformed";
  return tests === 0 ? "empty" : runs;
}

/** pytest's report is of its last run. One that disagrees with the output is from a pytest that a test started. */
async function addPytestReport(printed: TestRunnerResult[], xml: string | undefined): Promise<TestRunnerResult[]> {
  const report = xml === undefined ? "absent" : await readJunitReport(xml);
  if (typeof report === "string") return printed;
  // A test that is run again is listed again, and only the last entry says how it ended.
  const byName = new Map<string, TestRunnerResult["tests"][number]>();
  for (const test of report.tests) {
    const seen = byName.get(test.name);
    if (seen?.status !== "failed") byName.set(test.name, { ...test, flaky: seen && test.status === "passed" });
  }
  const tests = [...byName.values()];
  const last = printed.findLast(({ runner }) => runner === "pytest");
  if (!last) return printed.length > 0 ? printed : [{ ...report, runner: "pytest", tests }];
  if (tests.some(({ status }) => status === "failed") !== Boolean(last.totals?.failed)) return printed;
  return printed.map((run) => (run === last ? { ...run, tests, totals: undefined, gap: run.gap ?? report.gap } : run));
}

/** Gives each of unittest's runs the names from the record whose counts fit it. */
function addUnittestNames(printed: TestRunnerResult[], records: string[]): TestRunnerResult[] {
  const unused = records.slice(0, 100).map((record) => readUnittestRecord(toLines(record, MAX_LINES / records.length)));
  return printed.map((run) => {
    const { runner, totals } = run;
    const at =
      runner === "unittest"
        ? unused.findIndex((tests) => tests.length === (totals?.passed ?? 0) + (totals?.skipped ?? 0))
        : -1;
    const named = at < 0 ? undefined : unused.splice(at, 1)[0];
    return named ? { ...run, tests: [...named, ...run.tests.filter(({ status }) => status === "failed")] } : run;
  });
}

async function findRunsWithoutSetting(
  printed: TestRunnerResult[],
  ofKind: (kind: string) => string[],
): Promise<TestRunnerResult[]> {
  const go = readGoOutput(toLines(ofKind("go").join("")), true);
  const others = go.length > 0 ? printed.filter(({ runner }) => runner !== "go") : printed;
  const maven = await readJunitReports(ofKind("junit"));
  const unreadable: TestRunnerResult[] =
    maven === "malformed" || maven === "too_large" ? [{ runner: "junit", tests: [], gap: "unreadable" }] : [];
  const all = [...others, ...go, ...(typeof maven === "string" ? unreadable : maven)];
  return addPytestReport(addUnittestNames(all, ofKind("unittest")), ofKind("pytest")[0]);
}

/** The results of a check's tests, from the reports that the user named, or else from the runners that we recognise. */
export async function readTestResults(
  evidence: CheckEvidence,
): Promise<{ results?: TestResults; problem?: TestReportProblem }> {
  const { job, exitCode } = evidence;
  const lines = toLines(evidence.output);
  const reports = splitReports(evidence.reports);
  const isCut = reports.isCut || evidence.reportsAreCut;
  const printed = withoutNestedRuns(
    OUTPUT_READERS.flatMap((read) => read(lines)),
    job.command,
    lines,
  );
  if (job.testReport && isCut) return { problem: "too_large" };
  const found = job.testReport
    ? await readJunitReports(reports.ofKind("junit"))
    : await findRunsWithoutSetting(printed, reports.ofKind);
  if (typeof found === "string") return { problem: found };
  if (found.length === 0) return {};
  let room = MAX_TESTS;
  const runs = found.map((run) => {
    const tests = run.tests.slice(0, Math.max(0, room));
    room -= run.tests.length;
    return { ...run, tests };
  });
  // With a report of the user's, the output still shows whether the runner got through all of its tests.
  const sources = job.testReport ? [...runs, ...printed.filter(({ gap }) => gap !== "unreadable")] : runs;
  const otherFailures = [
    ...sources.flatMap((run) => run.otherFailures ?? []),
    ...findNonTestErrors(lines, printed),
    ...findFailedWorkspaces(lines),
  ];
  const isTooMuch = isCut || lines.length === MAX_LINES || room < 0 || otherFailures.length > MAX_OTHER_FAILURES;
  const failedSteps = readFailedSteps(reports.ofKind("steps")[0], exitCode);
  const gaps = [
    findBuildErrorOrEarlyStop(lines),
    ...sources.map(({ gap }) => gap),
    isTooMuch ? ("unreadable" as const) : undefined,
    reports.ofKind("mocha-bail").length > 0 ? ("stopped_early" as const) : findEarlyStopInScripts(job.command, lines),
    job.keepGoing ? findEarlyStopInSteps(job.command, failedSteps) : undefined,
  ];
  return {
    results: {
      runners: mergeResultsByRunner(runs, exitCode === 0),
      gap: gaps.find(Boolean),
      failedSteps,
      failedRuns: countFailedTestCommands(runs),
      otherFailures: otherFailures.slice(0, MAX_OTHER_FAILURES).map(sanitiseTestName),
    },
  };
}
