import { posix } from "node:path";
import pep440 from "@renovatebot/pep440";
import semver from "semver";
import { valueAtPath } from "../util/json.js";
import { isAuxiliaryFolder, isVendoredOrSampleFolder } from "./auxiliary-folders.js";
import type { DetectedProjectSetup, Ecosystem, NestedProjectRole, ProjectSetupStep } from "./ecosystem.js";
import { PYTHON_TEST_FILE_PATTERN } from "./manifest-names.js";
import { type RepoFolder, textAtPath } from "./repo-folder.js";
import {
  anyVersionRequest,
  findVersionPin,
  IMAGE_TOOL_VERSIONS,
  pinnedVersionRequest,
  readVersionFile,
  unavailableVersionRequest,
  type VersionRequest,
  versionFromCiWorkflows,
} from "./tool-versions.js";

// What uv, Poetry and pip have in common.

export const PYPROJECT = "pyproject.toml";
export const PIP_INSTALL = ".venv/bin/python -m pip install";
export const MAKE_VENV = "python3 -m venv .venv";
/** Last and editable, so that imports find the workspace's files. An extra that does not exist is only a warning. */
export const PIP_INSTALL_EDITABLE = `${PIP_INSTALL} -e '.[dev,test,tests,testing]'`;
export const TEST_GROUP_REGEX = /^(tests?|testing)$/;

/** The versions to try when the image's Python is outside the range. */
const SERIES = ["3.13", "3.12", "3.14", "3.11", "3.15", "3.10", "3.9", "3.8", "3.7", "3.6"];

/** Workflows count only for a project that installs something, since many use Python for their own scripts. */
export function detectPythonVersion(folder: RepoFolder, isProject = false): VersionRequest {
  const pin = findVersionPin(folder, "python", (each) => readVersionFile(each, ".python-version"));
  if (pin) return pinnedVersionRequest("python", pin, pin.asked.replace(/^c?python[-@]?/, ""));
  const pyproject = folder.toml(PYPROJECT);
  const declared =
    textAtPath(pyproject, "project", "requires-python") ??
    textAtPath(pyproject, "tool", "poetry", "dependencies", "python");
  const file = declared ? PYPROJECT : folder.text("setup.cfg")?.includes("python_requires") ? "setup.cfg" : "setup.py";
  const range =
    declared ?? /python_requires[ \t]*=[ \t]*["']?([<>=!~][\d.*<>=!~, ]+)/.exec(folder.text(file) ?? "")?.[1];
  const inWorkflows = (allows: (version: string) => boolean): VersionRequest | undefined =>
    isProject
      ? versionFromCiWorkflows(folder, "python", (series) => SERIES.includes(series) && allows(`${series}.99`))
      : undefined;
  if (!range) return inWorkflows(() => true) ?? anyVersionRequest("python");

  const asked = { asked: range.trim(), source: folder.pathOf(file) };
  // Poetry's `^` and `||` follow semver, not PEP 440.
  const fits = (version: string): boolean =>
    pep440.validRange(range) ? pep440.satisfies(version, range) : semver.satisfies(version, range.replaceAll(",", " "));
  if (fits(IMAGE_TOOL_VERSIONS.python ?? "")) return inWorkflows(fits) ?? anyVersionRequest("python", asked);
  const newest = SERIES.find((series) => fits(`${series}.99`));
  if (newest) return { tool: "python", ...asked, accepts: newest, versions: [`${newest}.*`] };
  const named = range.match(/\d+\.\d+(\.\d+)?/g)?.map((version) => `${semver.coerce(version)}`);
  const exact = named?.find(fits);
  return exact ? pinnedVersionRequest("python", asked, exact) : unavailableVersionRequest("python", asked);
}

function mentionsPytest(folder: RepoFolder): boolean {
  const settings = [PYPROJECT, "setup.py", "setup.cfg", "tox.ini", ...folder.list(/\.txt$/)];
  return (
    folder.list(/(^|\/)(conftest\.py|pytest\.ini)$/).length > 0 ||
    settings.some((file) => folder.text(file)?.includes("pytest"))
  );
}

const PYTEST = "python -m pytest";
/** Imports all that the tests import, which leaves its bytecode. The project's own options may write reports. */
const COMPILE_TESTS: ProjectSetupStep = {
  command: `timeout 120 .venv/bin/${PYTEST} --collect-only -qq -p no:cacheprovider -o addopts=`,
  need: "cache",
};
const DJANGO_TEST = "python manage.py test";

const OWN_DEPENDENCIES = /\/(pyproject\.toml|setup\.py|requirements\.txt)$/;

/** Whether the folder is a package or a workspace, rather than just holding tool settings and shared requirements. */
function isPackage(folder: RepoFolder): boolean {
  const pyproject = folder.toml(PYPROJECT);
  const tables = [["project"], ["tool", "poetry"], ["tool", "uv", "workspace"]];
  return folder.has("setup.py", "manage.py") || tables.some((keys) => valueAtPath(pyproject, ...keys));
}

/** The folders below, from this one, that are projects with dependencies of their own. */
function innerProjects(folder: RepoFolder): string[] {
  return isPackage(folder)
    ? []
    : folder
        .list(OWN_DEPENDENCIES)
        .map(posix.dirname)
        .filter((path) => !isAuxiliaryFolder(path));
}

function nestedRole(inner: RepoFolder, outer: RepoFolder): NestedProjectRole {
  return innerProjects(outer).some((path) => outer.pathOf(path) === inner.path) ? "separate" : "part";
}

function ownTests(folder: RepoFolder): string[] {
  const inner = new Set(innerProjects(folder));
  const isInner = (path: string): boolean => path !== "." && (inner.has(path) || isInner(posix.dirname(path)));
  return folder
    .list(PYTHON_TEST_FILE_PATTERN)
    .filter(
      (path) => !path.includes("/") || !(isVendoredOrSampleFolder(posix.dirname(path)) || isInner(posix.dirname(path))),
    );
}

/** pytest also runs unittest's tests, so unittest is chosen only where it saves having any set-up. */
function testCommand(folder: RepoFolder, hasDependencies: boolean): string | undefined {
  const tests = ownTests(folder);
  if (tests.length === 0)
    return folder.has("pytest.ini", "conftest.py") && innerProjects(folder).length === 0 ? PYTEST : undefined;
  if (mentionsPytest(folder)) return PYTEST;
  const [manage] = folder.list(/^(\w[\w-]*\/)?manage\.py$/);
  if (manage) return manage === "manage.py" ? DJANGO_TEST : `(cd ${posix.dirname(manage)} && ${DJANGO_TEST})`;
  const [, where, name] = /^(?:([\w-]+)\/)?(test[^/]*)$/.exec(tests[0] ?? "") ?? [];
  const isPlainUnittest =
    name && tests.length === 1 && /^(import|from) unittest\b/m.test(folder.text(tests[0] ?? "") ?? "");
  return isPlainUnittest && !hasDependencies ? `python -m unittest discover${where ? ` -s ${where}` : ""}` : PYTEST;
}

interface InstallerRules {
  recognises(folder: RepoFolder): boolean;
  install(folder: RepoFolder): ProjectSetupStep[];
  /** The command that adds packages to `.venv`. */
  add: string;
}

export function createPythonEcosystem(name: string, rules: InstallerRules): Ecosystem {
  const setup = (folder: RepoFolder): DetectedProjectSetup => {
    const steps = rules.install(folder);
    const test = testCommand(folder, steps.length > 0);
    const addPytest = `.venv/bin/python -c 'import pytest' 2>/dev/null || ${rules.add} pytest`;
    // A project that declares nothing may count on its image's packages.
    const command = steps.length > 0 ? addPytest : `${MAKE_VENV} --system-site-packages && { ${addPytest}; }`;
    const install: ProjectSetupStep[] = test === PYTEST ? [...steps, { command, need: "optional" }] : steps;
    // Only the outermost environment is on PATH.
    const activate = folder.path && install.length > 0 ? ". .venv/bin/activate && " : "";
    const prepare = test === PYTEST ? [COMPILE_TESTS] : [];
    return {
      install,
      prepare,
      test: test && `${activate}${test}`,
      toolchains: [detectPythonVersion(folder, install.length > 0)],
    };
  };
  return { name, language: "python", recognises: rules.recognises, setup, nestedRole };
}
