import { stripVTControlCharacters } from "node:util";

const OUTCOMES = /(\d+) (?:passed|failed|skipped|xfailed|xpassed|errors?|ignored|passing|failing|pending)\b/g;
const sum = (numbers) => numbers.reduce((total, number) => total + Number(number), 0);
const captured = (text, pattern) => [...text.matchAll(pattern)].map((match) => match[1]);

/** Summary lines that give a total: Vitest, Jest, node:test, Surefire, unittest and AVA. */
const TOTALS = [
  /^\s*Tests {2}.*\((\d+)\)$/gm,
  /^Tests: .*?(\d+) total$/gm,
  /^[#ℹ] tests (\d+)$/gm,
  /^(?:\[\w+\] )?Tests run: (\d+), Failures: \d+, Errors: \d+, Skipped: \d+(?:, Flakes: \d+)?$/gm,
  /^Ran (\d+) tests? in /gm,
  /^ +(\d+) tests? (?:passed|failed|skipped)$/gm,
];
/** Summary lines that count each outcome: pytest, Cargo and Mocha. */
const BY_OUTCOME = [
  /^=* ?(\d+ \w+.*) in [\d.]+s\b/gm,
  /^test result: (.*)$/gm,
  /^ +(\d+ (?:passing|failing|pending))\b/gm,
];
/** Without -v, Go names only packages. */
const GO_PACKAGE = /^(?:ok {2}|FAIL)\t\S+\t/gm;

/** What the runners' summaries say was run, skipped tests included, such as "12 tests". Undefined without a summary. */
export function testCount(output) {
  const text = stripVTControlCharacters(output).replaceAll("\r", "");
  const tests = sum([
    ...TOTALS.flatMap((pattern) => captured(text, pattern)),
    ...BY_OUTCOME.flatMap((pattern) => captured(text, pattern)).flatMap((line) => captured(line, OUTCOMES)),
  ]);
  if (tests > 0) return `${tests} tests`;
  const packages = text.match(GO_PACKAGE)?.length;
  return packages ? `${packages} packages` : undefined;
}

/** Two failures agree only if both sides ran as many tests: otherwise they may have failed for different reasons. */
export function agree(ours, byHand) {
  if (ours.verdict !== byHand.verdict) return false;
  return ours.verdict === "passed" || (ours.verdict === "failed" && !!ours.count && ours.count === byHand.count);
}
