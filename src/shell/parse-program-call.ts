/** What one simple command runs, as far as its words tell. Paths are as they were written. */
export interface ProgramCall {
  /** The program's name, without its folder. */
  program: string;
  args: string[];
  /** `NAME=value` words that a wrapper such as `env` was given. */
  variables: string[];
  /** A file that is run as a program, directly or by an interpreter. */
  script?: string | undefined;
  /** The `x` of `python -m x`. */
  module?: string | undefined;
  /** The text after `sh -c`. */
  shellCode?: string | undefined;
  /** The files that a runner is told to load. */
  loads: string[];
}

const WRAPPER =
  /^(env|exec|command|time|timeout|nice|nohup|stdbuf|xargs|xvfb-run|npx|bunx|uvx|cross-env|dotenv|c8|nyc)$/;
const TWO_WORD_WRAPPER = /^((uv|poetry|pipenv|pdm|hatch) run|(npm|pnpm|yarn|bundle) exec)$/;
const WRAPPER_OPTION_WITH_VALUE = /^(--(with|extra|group|python|package|reporter)|-[spu])$/;
export const FOLDER_OPTION_PATTERN = /^(-C|--(prefix|dir|cwd|directory))$/;
export const SHELL_PROGRAM_PATTERN = /^((ba|da|z|k)?sh|source|\.)$/;
const PYTHON = /^(python[\d.]*|pypy3?|coverage)$/;
const OTHER_INTERPRETER = /^(node|tsx|ts-node|bun|deno|ruby|perl|php|java)$/;
const LOADS_FILES = /^(py\.?test|tox|nox|jest|vitest|mocha|ava|playwright|eslint|ruff|mypy|flake8|mvnw?|cargo|go)$/;
const LOADING_OPTION =
  /^(-[cr]|-exec|--(config(-file)?|rcfile|require|import|(experimental-)?loader|preload|file|settings|env-file|(test-)?reporter|setupFiles\w*|globalSetup))$/;

export function baseName(path: string): string {
  return path.slice(path.lastIndexOf("/") + 1);
}

/** The values of the options that match, whether written as `--name value` or as `--name=value`. */
export function optionValues(args: string[], option: RegExp): string[] {
  return args.flatMap((arg, n) => {
    const [name = "", ...value] = arg.split("=");
    if (!option.test(name)) return [];
    return value.length > 0 ? value.join("=") : (args[n + 1] ?? []);
  });
}

/** The arguments that are neither options nor the values of those in `takesValue`. */
export function operands(args: string[], takesValue: RegExp): string[] {
  return args.filter((arg, n) => !/^[+-]/.test(arg) && !takesValue.test(args[n - 1] ?? ""));
}

function countWrapperWords(words: string[]): number {
  let at = 0;
  for (;;) {
    if (TWO_WORD_WRAPPER.test(words.slice(at, at + 2).join(" "))) at += 2;
    else if (WRAPPER.test(baseName(words[at] ?? ""))) at += 1;
    else return at;
    while (/^(-|\d|\w+=)/.test(words[at] ?? "")) at += WRAPPER_OPTION_WITH_VALUE.test(words[at] ?? "") ? 2 : 1;
  }
}

function parseInterpreterArgs(program: string, args: string[]): Partial<ProgramCall> {
  if (SHELL_PROGRAM_PATTERN.test(program)) {
    const [first] = operands(args, /^[+-]\w*o$/);
    const options = args.slice(0, first === undefined ? undefined : args.indexOf(first));
    if (options.includes("-n")) return {};
    return options.some((option) => /^-[a-z]*c/.test(option)) ? { shellCode: first } : { script: first };
  }
  // A program in a variable, as in `$PYTHON -m pytest`, is most often Python.
  if (PYTHON.test(program) || (program.includes("$") && args[0] === "-m")) {
    const [first] = operands(program === "coverage" ? args.slice(1) : args, /^-[WX]$/);
    const option = first === undefined ? "" : (args[args.indexOf(first) - 1] ?? "");
    if (/^-[A-Za-z]*m$/.test(option)) return { module: first };
    return /^-[A-Za-z]*c$/.test(option) ? {} : { script: first };
  }
  if (program === "go") return args[0] === "run" ? { script: operands(args.slice(1), /^-tags$/)[0] } : {};
  if (!OTHER_INTERPRETER.test(program) || args.some((arg) => /^(--(test|check|eval|print)|-[cep])$/.test(arg)))
    return {};
  const [first, second] = operands(args, LOADING_OPTION);
  if (!/^(bun|deno)$/.test(program)) return { script: first };
  return first === "test" ? {} : { script: first === "run" ? second : first };
}

export function parseProgramCall(words: string[]): ProgramCall {
  const start = countWrapperWords(words);
  const [name = "", ...args] = words.slice(start);
  const program = baseName(name);
  const interpreted = parseInterpreterArgs(program, args);
  const takesFiles = LOADS_FILES.test(interpreted.module ?? program) || interpreted.script !== undefined;
  const ownArgs = interpreted.script === undefined ? args : args.slice(0, args.indexOf(interpreted.script));
  return {
    program,
    args,
    variables: words.slice(0, start).filter((word) => /^\w+=/.test(word)),
    script: name.includes("/") ? name : undefined,
    loads: takesFiles || args.includes("--test") ? optionValues(ownArgs, LOADING_OPTION) : [],
    ...interpreted,
  };
}
