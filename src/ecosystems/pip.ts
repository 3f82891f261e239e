import { valueAtPath } from "../util/json.js";
import { shellQuote } from "../util/shell-quote.js";
import type { ProjectSetupStep } from "./ecosystem.js";
import { PYTHON_TEST_FILE_PATTERN } from "./manifest-names.js";
import {
  createPythonEcosystem,
  MAKE_VENV,
  PIP_INSTALL,
  PIP_INSTALL_EDITABLE,
  PYPROJECT,
  TEST_GROUP_REGEX,
} from "./python-common.js";
import { keysAtPath, type RepoFolder } from "./repo-folder.js";

/** These limits keep the requirements short enough for one command. */
const MAX_REQUIREMENTS = 50;
const MAX_REQUIREMENT_CHARS = 300;

const USUAL_LISTS = /^((dev|tests?)[-_]requirements|requirements([-_](dev|tests?|testing))?)\.txt$/;
/** Where else projects list what their tests need, best first. */
const TEST_LISTS = [
  /^(requirements\/(tests?|testing)|(tests?|testing)\/requirements)\.txt$/,
  /^requirements\/(dev|development|local)\.txt$/,
  /^requirements\/(base|common|main)\.txt$/,
];
const DECLARES_DEPENDENCIES =
  /^(dependencies\s*=\s*\[\s*[^\s\]]|dynamic\s*=.*dependencies|\[(project\.optional-|tool\.poetry\.)dependencies\])/m;

function listsIn(folder: RepoFolder, pattern: RegExp): string[] {
  return folder.list(pattern).filter((name) => /^[ \t]*[^\s#]/m.test(folder.text(name) ?? "unread"));
}

/** The `deps` of tox's default environment, without those that are for some environments only. */
function toxRequirements(folder: RepoFolder): string[] {
  const section = /^\[testenv\]\n((?:(?!\[).*\n?)*)/m.exec(folder.text("tox.ini") ?? "")?.[1] ?? "";
  const deps = /^deps[ \t]*=(.*(?:\n(?:[ \t].*)?$)*)/m.exec(section)?.[1] ?? "";
  const lines = deps.split("\n").map((line) =>
    line
      .replace(/(^|\s)#.*/, "")
      .replaceAll("{toxinidir}/", "")
      .trim(),
  );
  return lines.filter((line) => /^(-r|\w)[^:{]*$/.test(line)).map((line) => line.replace(/^-r\s+/, "-r"));
}

function hatchRequirements(folder: RepoFolder): string[] {
  const environments = valueAtPath(folder.toml(PYPROJECT), "tool", "hatch", "envs");
  const name =
    keysAtPath(environments).find((each) => TEST_GROUP_REGEX.test(each) || each === "hatch-test") ?? "default";
  const listed = ["dependencies", "extra-dependencies"].flatMap((key) => valueAtPath(environments, name, key));
  return listed.filter((each): each is string => typeof each === "string" && /^\w[^{\0]*$/.test(each));
}

/** pip's arguments for what the tests need, where the usual lists and extras do not say. */
function testRequirements(folder: RepoFolder): string[] {
  const lists = TEST_LISTS.map((pattern) => listsIn(folder, pattern)).find((found) => found.length > 0);
  if (lists) return lists.map((name) => `-r${name}`);
  const hasExtra = keysAtPath(folder.toml(PYPROJECT), "project", "optional-dependencies").some((key) =>
    TEST_GROUP_REGEX.test(key),
  );
  return hasExtra ? [] : [...toxRequirements(folder), ...hatchRequirements(folder)];
}

function install(folder: RepoFolder): ProjectSetupStep[] {
  const pyproject = folder.text(PYPROJECT) ?? "";
  const lists = listsIn(folder, USUAL_LISTS);
  const declares = folder.has("setup.py") || DECLARES_DEPENDENCIES.test(pyproject);
  const isPackage = declares || /^\[build-system\]/m.test(pyproject);
  const forTests = testRequirements(folder)
    .map(shellQuote)
    .filter((word) => word.length <= MAX_REQUIREMENT_CHARS)
    .slice(0, MAX_REQUIREMENTS);
  const hasDependencies = declares || lists.length > 0;
  if (!hasDependencies && forTests.length === 0 && !(isPackage && folder.list(PYTHON_TEST_FILE_PATTERN).length > 0))
    return [];
  const commands = [
    MAKE_VENV,
    ...(lists.length > 0 ? [`${PIP_INSTALL} ${lists.map((name) => `-r ${name}`).join(" ")}`] : []),
    ...(isPackage ? [PIP_INSTALL_EDITABLE] : []),
  ];
  const testStep: ProjectSetupStep = { command: `${PIP_INSTALL} ${forTests.join(" ")}`, need: "optional" };
  return [
    { command: commands.join(" && "), need: hasDependencies ? "required" : "optional" },
    ...(forTests.length > 0 ? [testStep] : []),
  ];
}

function recognises(folder: RepoFolder): boolean {
  if (folder.has(PYPROJECT, "setup.py", "manage.py", "pytest.ini") || folder.list(USUAL_LISTS).length > 0) return true;
  // Scripts and their tests, with no manifest of any language.
  const paths = folder.list(/./);
  return (
    !folder.path &&
    folder.list(PYTHON_TEST_FILE_PATTERN).length > 0 &&
    paths.every((path) => path.endsWith(".py") || /^\.|^mise/.test(path))
  );
}

export const pipEcosystem = createPythonEcosystem("pip", { recognises, install, add: PIP_INSTALL });
