import {
  indentOf,
  joinTestName,
  type OutputReader,
  SuitePath,
  sumCounts,
  type TestCase,
  type TestRunnerResult,
} from "./runner-output.js";

function withFailures(listed: TestCase[], failed: Iterable<string>): TestCase[] {
  return [...listed, ...[...failed].map((name): TestCase => ({ name, status: "failed" }))];
}

/** Jest lists every test with `--verbose` or for a single file, and otherwise only those that fail. */
export const readJestOutput: OutputReader = (lines) => {
  const runs: TestRunnerResult[] = [];
  const start = (): TestRunnerResult => ({ runner: "jest", tests: [], otherFailures: [] });
  let run = start();
  let failed = new Set<string>();
  let file: string | undefined;
  let isListing = false;
  const suites = new SuitePath();
  for (const [n, line] of lines.entries()) {
    const header = /^ ?(?:PASS|FAIL) +(\S.*?)(?: \([\d.]+ m?s.*\))?$/.exec(line)?.[1];
    if (header) [file, isListing] = [header, true];
    else if (line === "") isListing = false;
    else if (line === "  ● Test suite failed to run") run.gap = "build_error";
    else if (line.startsWith("  ● ")) {
      if (file && line !== "  ● Console") failed.add(joinTestName([file, ...line.slice(4).split(" › ")]));
    } else if (/^Jest: .*threshold/.test(line)) run.otherFailures?.push(line.replace(/: [\d.]+%$/, ""));
    else if (/^Tests: +\d.* total$/.test(line)) {
      const files = lines[n - 1] ?? "";
      const [, ranFiles, allFiles] = /(\d+) of (\d+) total/.exec(files) ?? [];
      if (Number(ranFiles) + sumCounts(files, "skipped") < Number(allFiles)) run.gap ??= "stopped_early";
      const totals = {
        passed: sumCounts(line, "passed"),
        failed: sumCounts(line, "failed"),
        skipped: sumCounts(line, "skipped", "todo"),
      };
      runs.push({ ...run, tests: withFailures(run.tests, failed), totals, summaryLine: n });
      [run, failed, file] = [start(), new Set(), undefined];
    } else if (isListing) {
      const [, mark, title = ""] = /^(✓|✕|○ skipped|✎ todo) (.*?)(?: \([\d.]+ m?s\))?$/.exec(line.trim()) ?? [];
      const name = joinTestName([file, suites.nameOf(indentOf(line), title)]);
      if (!mark) suites.enter(indentOf(line), line.trim());
      else if (mark !== "✕") run.tests.push({ name, status: mark === "✓" ? "passed" : "skipped" });
    }
  }
  return runs;
};

/** Vitest lists every test with `--reporter=verbose`, and otherwise only those that fail. */
export const readVitestOutput: OutputReader = (lines) => {
  const runs: TestRunnerResult[] = [];
  let run: TestRunnerResult = { runner: "vitest", tests: [] };
  let failed = new Set<string>();
  for (const [n, line] of lines.entries()) {
    const failure = /^ FAIL {2}(.+ > .+)/.exec(line)?.[1];
    const [, mark, listed] = line.includes(" > ") ? (/^ ([✓↓□]) (.+)/.exec(line) ?? []) : [];
    const [, counts, all] = /^ +Tests {2}(\d.*) \((\d+)\)$/.exec(line) ?? [];
    if (failure) failed.add(failure);
    else if (listed) {
      const name = listed.replace(/ \(retry x\d+\)/, "").replace(/ \d+ms$/, "");
      run.tests.push({
        name,
        status: mark === "✓" ? "passed" : "skipped",
        flaky: mark === "✓" && listed.includes(" (retry x"),
      });
    } else if (/^⎯+ (Failed Suites|Unhandled Errors)/.test(line)) run.gap = "build_error";
    else if (counts) {
      const totals = {
        passed: sumCounts(counts, "passed"),
        failed: sumCounts(counts, "failed"),
        skipped: sumCounts(counts, "skipped", "todo", "expected"),
      };
      const files = /^ +Test Files {2}(.*) \((\d+)\)$/.exec(lines[n - 1] ?? "");
      const leftFiles = files && sumCounts(files[1] ?? "", "passed", "failed", "skipped", "todo") < Number(files[2]);
      if (leftFiles || totals.passed + totals.failed + totals.skipped < Number(all)) run.gap ??= "stopped_early";
      runs.push({ ...run, tests: withFailures(run.tests, failed), totals, summaryLine: n });
      [run, failed] = [{ runner: "vitest", tests: [] }, new Set()];
    }
  }
  return runs;
};

/** The failures after mocha's summary. Each has a number, and then its suites and its title on a line each. */
function readMochaFailures(lines: string[]): string[] {
  const names: string[] = [];
  for (const [n, line] of lines.entries()) {
    const number = `  ${names.length + 1}) `;
    if (!line.startsWith(number)) continue;
    const parts = [line.slice(number.length), ...lines.slice(n + 1, n + 17)].map((part) => part.trim());
    const title = parts.slice(0, parts.findIndex((part) => part.endsWith(":")) + 1);
    names.push(joinTestName(title).slice(0, -1));
  }
  return names;
}

/** The tests that mocha's default reporter lists before its summary. */
function readMochaListing(lines: string[]): TestCase[] {
  const suites = new SuitePath();
  return lines.flatMap((line) => {
    const indent = indentOf(line);
    if (indent < 2 || indent === line.length) return [];
    const [, mark, title = ""] = /^([✔✓-]|\d+\)) (.*?)(?: \(\d+ms\))?$/.exec(line.trim()) ?? [];
    if (!mark) suites.enter(indent, line.trim());
    if (!mark || mark.endsWith(")")) return [];
    return { name: suites.nameOf(indent, title), status: mark === "-" ? "skipped" : "passed" } as const;
  });
}

export const readMochaOutput: OutputReader = (lines) => {
  const summaries = lines.flatMap((line, n) => (/^ {2}\d+ passing \(\d+\w+\)$/.test(line) ? n : []));
  return summaries.map((at, index) => {
    const counts = lines
      .slice(at, at + 3)
      .filter((line) => /^ {2}\d+ (passing|pending|failing)/.test(line))
      .join();
    const totals = {
      passed: sumCounts(counts, "passing"),
      failed: sumCounts(counts, "failing"),
      skipped: sumCounts(counts, "pending"),
    };
    const failed = readMochaFailures(lines.slice(at, summaries[index + 1])).slice(0, totals.failed);
    return {
      runner: "mocha",
      tests: withFailures(readMochaListing(lines.slice((summaries[index - 1] ?? -1) + 1, at)), failed),
      totals,
      gap: failed.some((name) => name.startsWith("Uncaught error outside")) ? "build_error" : undefined,
      summaryLine: at,
    };
  });
};
