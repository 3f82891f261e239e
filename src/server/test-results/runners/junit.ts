import { setImmediate } from "node:timers/promises";
import { SaxesParser } from "saxes";
import { KIB } from "../../../util/units.js";
import { joinTestName, type TestCase, type TestRunnerResult } from "./runner-output.js";

const CHUNK_CHARS = 256 * KIB;
const MAX_DEPTH = 64;
const MAX_PART_CHARS = 1000;
const OUTSIDE_ANY_TEST = "(outside any test)";
export const MAX_TESTS = 200_000;

/** Runners copy a test's output into the report, with characters that XML forbids, such as those of colours. */
const FORBIDDEN_CHARACTERS = /(?![\t\n\r])[\p{Cc}\ufffe\uffff]|&#(?:x0*1?[\da-f]|0*(?:[12]?\d|3[01]));/giu;

class ReportBuilder {
  readonly run: TestRunnerResult = { runner: "junit", tests: [] };
  isReport = false;
  #claimsFailures = false;
  /** For each open element, its name if it is a suite. */
  readonly #open: (string | undefined)[] = [];
  #test: TestCase | undefined;
  /** node:test reports a test that is marked as "todo" and fails as both skipped and failed. */
  #isTodo = false;

  open(tag: string, attributes: Record<string, string>): void {
    const part = (key: string): string | undefined => attributes[key]?.slice(0, MAX_PART_CHARS);
    const isSuite = tag === "testsuite" || tag === "testsuites";
    if (this.#open.length === 0) this.isReport = isSuite;
    if (this.#open.length >= MAX_DEPTH || this.run.tests.length > MAX_TESTS) throw new RangeError("too large");
    if (isSuite) this.#claimsFailures ||= Number(attributes.failures) > 0 || Number(attributes.errors) > 0;
    if (tag === "testcase") {
      const [classname, name] = [part("classname"), part("name")];
      const suites = this.#open.filter((suite) => suite && suite !== "pytest" && !classname?.startsWith(suite));
      const status = /^(notrun|skipped|disabled)$/.test(attributes.status ?? "")
        ? "skipped"
        : /^(fail|error)/.test(attributes.status ?? "")
          ? "failed"
          : "passed";
      this.#test = {
        name: joinTestName([...suites.slice(-4), classname === name ? undefined : classname, name || OUTSIDE_ANY_TEST]),
        status,
      };
      this.#isTodo = false;
      this.run.tests.push(this.#test);
    } else if (tag === "failure" || tag === "error") {
      if (!this.#test || attributes.message === "collection failure") this.run.gap = "build_error";
      if (this.#test && attributes.message === "collection failure") this.#test.name += ` ${OUTSIDE_ANY_TEST}`;
      if (!this.#test) this.#claimsFailures = true;
      else if (!this.#isTodo) this.#test.status = "failed";
    } else if (this.#test) {
      this.#isTodo ||= tag === "skipped" && attributes.type === "todo";
      if (tag === "skipped" && (this.#test.status !== "failed" || this.#isTodo)) this.#test.status = "skipped";
      if (tag === "flakyFailure" || tag === "flakyError") this.#test.flaky = true;
    }
    this.#open.push(tag === "testsuite" ? part("name") : undefined);
  }

  close(tag: string): void {
    this.#open.pop();
    if (tag === "testcase") this.#test = undefined;
  }

  finish(): TestRunnerResult {
    const { tests } = this.run;
    const isExplained = tests.some(({ status, flaky }) => status === "failed" || flaky);
    if (!this.#claimsFailures || isExplained) return this.run;
    return {
      ...this.run,
      tests: [...tests, { name: OUTSIDE_ANY_TEST, status: "failed" }],
      gap: "build_error",
    };
  }
}

/**
 * Reads a JUnit XML report in chunks, so that a large one does not hold up the server. No entity is expanded but XML's
 * own five, and a report that uses another is malformed.
 */
export async function readJunitReport(xml: string): Promise<TestRunnerResult | "malformed" | "not_junit"> {
  const builder = new ReportBuilder();
  const parser = new SaxesParser<{ xmlns: false; position: false }>({ xmlns: false, position: false });
  parser.on("opentag", ({ name, attributes }) => builder.open(name, attributes));
  parser.on("closetag", ({ name }) => builder.close(name));
  const text = xml.trimStart().replace(FORBIDDEN_CHARACTERS, " ");
  try {
    for (let at = 0; at < text.length; at += CHUNK_CHARS) {
      parser.write(text.slice(at, at + CHUNK_CHARS));
      await setImmediate();
    }
    parser.close();
  } catch {
    return "malformed";
  }
  return builder.isReport ? builder.finish() : "not_junit";
}
