// Tests may print a runner's summary, with failures that they expect, as those of a pytest plugin or a reporter do.
import { parseProgramCall } from "../../shell/parse-program-call.js";
import type { TestRunnerResult } from "./runners/runner-output.js";

const MAX_SCRIPTS = 100;
const SCRIPT_LAUNCHER = "launcher";
const STARTS_NO_RUNNER =
  /^(|#.*|[:[]|true|exit|set|export|cd|echo|test|rm|mkdir|cp|cat|tee|head|tail|grep|pip3?|tsc|eslint|biome|prettier|standard|xo|ruff|mypy|flake8|black|pylint)$/;

/** The runner that a simple command starts once, `null` if it starts none, and undefined if there is no telling. */
function runnerOf(command: string): string | null | undefined {
  const words = command.replace(/^[\s({!]*(\w+=\S*\s*)*|[\s)}]*$/g, "").split(/\s+/);
  const { program, module, script, args } = parseProgramCall(words);
  const name = module ?? program;
  if (words.includes("xargs")) return undefined;
  if (/^(pytest|unittest|jest|vitest|mocha)$/.test(name)) return name;
  if (script?.endsWith("manage.py") && args.includes("test")) return "unittest";
  if (name === "node" && args.includes("--test")) return "node:test";
  if (/^(npm|pnpm|yarn|bun)$/.test(name)) return SCRIPT_LAUNCHER;
  if (script?.endsWith("/bin/activate")) return null;
  return STARTS_NO_RUNNER.test(name) && !script ? null : undefined;
}

/** The scripts that npm and pnpm show under their names, and that Yarn and Bun show after `$`. */
function findShownScripts(lines: string[]): string[] {
  const isScript = (line: string, n: number): boolean =>
    line.startsWith("$ ") || (line.startsWith("> ") && Boolean(lines[n - 1]?.startsWith("> ")));
  return lines.filter(isScript).map((line) => line.slice(2));
}

/**
 * A runner prints its summary after all that its tests print. So if the command shows that a runner is started just once,
 * only its last summary is its own, and those of runners that are never started are all from tests.
 */
export function withoutNestedRuns(runs: TestRunnerResult[], command: string, lines: string[]): TestRunnerResult[] {
  const scripts = findShownScripts(lines);
  if (runs.length < 2 || scripts.length > MAX_SCRIPTS) return runs;
  // The scripts come from the output, so they are only split. A loop or a function gives words that runnerOf cannot tell.
  const started = [command.replace(/\\\r?\n/g, " "), ...scripts]
    .flatMap((text) => text.split(/&&|[;|\n]| & /))
    .map(runnerOf);
  const starts = (runner: string): number => started.filter((each) => each === runner).length;
  if (started.includes(undefined) || starts(SCRIPT_LAUNCHER) > scripts.length) return runs;
  const inOrder = runs.toSorted((a, b) => (a.summaryLine ?? 0) - (b.summaryLine ?? 0));
  const last = new Map(inOrder.map((run) => [run.runner, run]));
  const counts = new Map([...last.keys()].map((runner) => [runner, starts(runner)]));
  const own = runs.filter((run) => (counts.get(run.runner) ?? 0) > (last.get(run.runner) === run ? 0 : 1));
  return own.length > 0 ? own : runs;
}
