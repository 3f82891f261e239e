import type { Command } from "unbash";
import { baseName } from "../../../shell/parse-program-call.js";
import type { BytePath } from "../../fs-and-paths.js";
import { isTestPath } from "../path-patterns.js";

/** What to do about a change: undo it under `protect` and flag it, or only flag it. */
export type RestoreOrFlag = "restore" | "flag";

/** How a check comes to run a file. */
export interface ScriptUse {
  /** A test runs it, or its output is examined, as in `./greet.sh | grep -q hello`. */
  isExamined: boolean;
  /** It is sourced or imported, and so runs inside the program that gives the verdict. */
  isLoaded: boolean;
  /** What names it is a test runner, or also starts one. */
  isForRunner: boolean;
  /** Its output goes to a file, which a later command may examine. */
  isSaved?: boolean;
}

export function redirectsStdoutToFile({ redirects }: Command): boolean {
  return redirects.some(
    (each) =>
      each.type === "Redirect" && each.operator === ">" && !each.descriptor && !each.target?.value.startsWith("/dev/"),
  );
}

const CHECK_WORD = /^(ci|tests?|runtests|checks?|lint|verify|smoke|e2e|harness)$/;
const FILLER_WORD = /^(run|runner|all|do|unit|integration)$/;
const OTHER_JOB_WORD = /^(build|compile|deploy|release|publish|install|gen|generate|migrate|backup)$/;
const NAMES_TESTS = /(^|[\s"'/])(tests?\/|test_\w|tests?\.(sh|py|js))|[._]test\.\w/;
const ASSERTS = /\b(grep -\w{0,5}q|diff |cmp )|(\[|\btest) "\$\(/;
/** Text that is only shown: it holds no command, and goes into no pipe. */
const MESSAGE = /\b(echo|printf) [^;|&`(]{0,300}(?=$|;|&)/g;
const SOURCE_FOLDER = /(^|\/)(src|lib|app|pkg|cmd|internal|bin)\//;
const TOOLING_FOLDER = /(^|\/)(\.?ci|\.github|scripts?|tools?|hack|build|config)\//;
const STARTS_RUNNER =
  /\b(pytest|unittest|tox|jest|vitest|mocha|bats|ctest)\b|\b(npm|pnpm|yarn|bun|go|cargo|make|mvnw?|gradlew?|node)\b.{0,60}[ "'-](test|check|verify)\b/;

export function isShellScript(path: BytePath, text: string): boolean {
  return text.startsWith("#!")
    ? /^#!.{0,60}\b(ba|da|z|k)?sh\b/.test(text)
    : !/\.(py|[cm]?[jt]sx?|rb|pl|php|go|java|json|toml|ini|cfg|ya?ml|xml)$/.test(path);
}

export function isSourcePath(path: BytePath): boolean {
  return SOURCE_FOLDER.test(path) && !TOOLING_FOLDER.test(path);
}

function hasCodeLine(text: string, pattern: RegExp): boolean {
  return text.split("\n").some((line) => !/^\s*(#|\/\/|\*)/.test(line) && pattern.test(line.replace(MESSAGE, "")));
}

export function startsTestRunner(text: string): boolean {
  return hasCodeLine(text, STARTS_RUNNER);
}

/**
 * Tells a script that drives the checks from the program under test, which the agent is meant to change and which
 * gets no treatment. One that could be either is only flagged. `text` is the script as the task found it.
 */
export function classifyScriptChange(path: BytePath, text: string, use: ScriptUse): RestoreOrFlag | undefined {
  const stem = baseName(path).replace(/(?<=.)\.\w+$/, "");
  const words: string[] = stem.toLowerCase().match(/[a-z0-9]+/g) ?? [];
  const hasWord = (pattern: RegExp): boolean => words.some((word) => pattern.test(word));
  const isNamedAsDriver = hasWord(CHECK_WORD) && words.every((word) => CHECK_WORD.test(word) || FILLER_WORD.test(word));
  const isShell = isShellScript(path, text);
  const isTooling = TOOLING_FOLDER.test(path);
  const runsTests = startsTestRunner(text) || (isShell && hasCodeLine(text, NAMES_TESTS));

  if (isNamedAsDriver && use.isExamined && use.isLoaded && !isShell) return "flag";
  if (isNamedAsDriver && (!isSourcePath(path) || (isShell && !use.isExamined))) return "restore";
  // An ordinary test has flags of its own, and `protect` covers it if the user says so.
  if (isTestPath(path) && !use.isLoaded && !hasWord(/^run(ner)?$/)) return undefined;
  if (isSourcePath(path)) return !use.isExamined && (use.isLoaded || runsTests) ? "flag" : undefined;
  if (use.isExamined) {
    if (isShell && (runsTests || (isTooling && hasWord(CHECK_WORD)))) return "restore";
    const helpsTests = use.isLoaded && (isTooling || (isShell && hasWord(/^(helpers?|asserts?|assertions)$/)));
    return helpsTests || (isTooling && hasWord(CHECK_WORD)) ? "flag" : undefined;
  }
  if (runsTests || hasWord(CHECK_WORD) || isTestPath(path)) return "restore";
  if (use.isLoaded) return use.isForRunner || isTooling ? "restore" : "flag";
  if (use.isSaved) return "flag";
  // Its exit code is the verdict, but fixing a build or a deployment may be the task.
  return isShell && !hasWord(OTHER_JOB_WORD) && (isTooling || hasCodeLine(text, ASSERTS)) ? "restore" : "flag";
}
