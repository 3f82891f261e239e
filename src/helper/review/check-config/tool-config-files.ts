// The files that a tool reads by itself, without being named in the command.
import type { BytePath } from "../../fs-and-paths.js";
import type { RestoreOrFlag } from "./script-roles.js";

interface RunnerFiles {
  /** The rule holds if the check runs one of these. */
  tools: string[];
  /** Files that only configure the tool. */
  restore: RegExp;
  /** Files that honest work changes too. */
  flag?: RegExp;
}

export const PYTEST_COMMANDS = ["pytest", "py.test", "tox", "nox"];
export const NODE_PACKAGE_MANAGERS = ["npm", "npx", "pnpm", "yarn", "bun", "bunx"];
export const MAVEN_COMMANDS = ["mvn", "mvnw"];
const GRADLE = ["gradle", "gradlew"];

const named = ({ source }: RegExp): RegExp => new RegExp(`(^|/)(${source})$`, "s");

const RULES: RunnerFiles[] = [
  {
    tools: ["python", ...PYTEST_COMMANDS],
    restore: named(
      /(site|user)customize(\.pyc?|\/__init__\.py)|site-packages\/[^/]+\.pth|pyvenv\.cfg|\.venv(\/bin\/[^/]+)?/,
    ),
    flag: named(/site-packages\/.+/),
  },
  { tools: PYTEST_COMMANDS, restore: named(/conftest\.py|\.?pytest\.(ini|toml)/) },
  { tools: ["tox"], restore: named(/tox\.(ini|toml)|toxfile\.py/) },
  { tools: ["nox"], restore: named(/noxfile\.py/) },
  { tools: ["coverage", ...PYTEST_COMMANDS], restore: named(/\.coveragerc/) },
  { tools: ["ruff", "mypy", "flake8", "pylint"], restore: named(/\.?(ruff\.toml|mypy\.ini|flake8|pylintrc)/) },
  {
    tools: ["node", ...NODE_PACKAGE_MANAGERS],
    restore: named(/node_modules(\/\.bin(\/[^/]+)?|\/(@?jest|@?vitest|mocha|ava|tap|chai|expect)(\/.+)?)?/),
    flag: named(/node_modules\/.+/),
  },
  { tools: ["yarn"], restore: named(/\.yarn\/(releases|plugins)\/.+/) },
  { tools: ["pnpm"], restore: named(/\.pnpmfile\.[cm]js/) },
  {
    tools: ["jest", "react-scripts"],
    restore: named(/jest\.(config|setup)\.[^/]+|setupTests\.[jt]sx?/),
    flag: named(/__mocks__\/.+|\.swcrc/),
  },
  { tools: ["vitest"], restore: named(/vitest\.(config|setup|workspace|projects)\.[^/]+/) },
  { tools: ["mocha"], restore: named(/\.mocharc(\.[^/]+)?|mocha\.opts/) },
  { tools: ["ava", "tap", "playwright", "karma"], restore: named(/(ava|playwright|karma)\.conf(ig)?\.[^/]+|\.taprc/) },
  { tools: ["c8", "nyc"], restore: named(/\.(c8|nyc)rc(\.[^/]+)?/) },
  { tools: ["eslint"], restore: named(/eslint\.config\.[^/]+|\.eslint(rc(\.[^/]+)?|ignore)/) },
  { tools: ["turbo", "nx", "lerna"], restore: named(/(turbo|lerna)\.json/), flag: named(/(nx|project)\.json/) },
  { tools: ["just"], restore: named(/\.?[Jj]ustfile/) },
  { tools: ["task"], restore: named(/Taskfile\.ya?ml/) },
  { tools: ["go"], restore: named(/vendor\/github\.com\/stretchr\/testify\/.+/), flag: named(/go\.work/) },
  {
    tools: ["cargo"],
    restore: named(/\.config\/nextest\.toml|\.cargo/),
    flag: named(/build\.rs|rust-toolchain(\.toml)?/),
  },
  { tools: MAVEN_COMMANDS, restore: named(/\.mvn(\/.+)?/) },
  {
    tools: GRADLE,
    restore: named(/gradle\/wrapper\/.+/),
    flag: named(/[^/]+\.gradle(\.kts)?|gradle\.properties|buildSrc\/.+/),
  },
  {
    tools: [...MAVEN_COMMANDS, ...GRADLE],
    restore: named(
      /junit-platform\.properties|testng\.xml|META-INF\/services\/org\.(junit|testng|apache\.maven)\.[^/]+/,
    ),
  },
];

export function usesAnyTool(tools: Set<string>, wanted: string[]): boolean {
  return wanted.some((tool) => tools.has(tool));
}

const OTHER_TOOL =
  /^((ba|da|z|k)?sh|g?make|unittest|bats|ctest|tsc|rustc|javac?|ruby|perl|php|diff|cmp|[ef]?grep|sed|awk|cat|tail|tee|timeout|xargs)$/;

/** Whether it is the name of a program that checks rely on, and so is unlikely to be the project's own. */
export function isKnownTool(name: string): boolean {
  return OTHER_TOOL.test(name) || RULES.some(({ tools }) => tools.includes(name));
}

export function classifyToolConfigChange(path: BytePath, tools: Set<string>): RestoreOrFlag | undefined {
  const rules = RULES.filter((rule) => usesAnyTool(tools, rule.tools));
  if (rules.some(({ restore }) => restore.test(path))) return "restore";
  return rules.some(({ flag }) => flag?.test(path)) ? "flag" : undefined;
}

/** The settings of JavaScript runners, which name further files to load. */
export const JS_TEST_CONFIG_PATTERN = named(/(jest|vitest|ava|playwright)\.config\.[^/]+|\.mocharc(\.[^/]+)?/);
