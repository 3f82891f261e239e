import pep440 from "@renovatebot/pep440";
import semver from "semver";
import type { Ecosystem, Plan, Step } from "./ecosystem.js";
import { type Folder, textAt } from "./folder.js";
import { PYTHON_TEST_NAME } from "./manifest-names.js";
import {
  anyVersion,
  findPin,
  IMAGE_VERSIONS,
  inVersionFile,
  pinned,
  unavailable,
  type VersionRequest,
} from "./versions.js";
import { versionInWorkflows } from "./workflows.js";

// What uv, Poetry and pip have in common.

export const PYPROJECT = "pyproject.toml";
export const PIP_INSTALL = ".venv/bin/python -m pip install";
export const MAKE_VENV = "python3 -m venv .venv";
/** Last and editable, so that imports find the workspace's files. An extra that does not exist is only a warning. */
export const INSTALL_EDITABLE = `${PIP_INSTALL} -e '.[dev,test,tests,testing]'`;
export const TEST_GROUP = /^(tests?|testing)$/;

/** For a range that the image's is not in. */
const SERIES = ["3.13", "3.12", "3.14", "3.11", "3.15", "3.10", "3.9", "3.8", "3.7", "3.6"];

/** Workflows count only for a project that installs something, since many use Python for their own scripts. */
export function pythonVersion(folder: Folder, isProject = false): VersionRequest {
  const pin = findPin(folder, "python", (each) => inVersionFile(each, ".python-version"));
  if (pin) return pinned("python", pin, pin.asked.replace(/^c?python[-@]?/, ""));
  const pyproject = folder.toml(PYPROJECT);
  const declared =
    textAt(pyproject, "project", "requires-python") ?? textAt(pyproject, "tool", "poetry", "dependencies", "python");
  const file = declared ? PYPROJECT : folder.text("setup.cfg")?.includes("python_requires") ? "setup.cfg" : "setup.py";
  const range =
    declared ?? /python_requires[ \t]*=[ \t]*["']?([<>=!~][\d.*<>=!~, ]+)/.exec(folder.text(file) ?? "")?.[1];
  const inWorkflows = (allows: (version: string) => boolean): VersionRequest | undefined =>
    isProject
      ? versionInWorkflows(folder, "python", (series) => SERIES.includes(series) && allows(`${series}.99`))
      : undefined;
  if (!range) return inWorkflows(() => true) ?? anyVersion("python");

  const asked = { asked: range.trim(), source: folder.pathOf(file) };
  // Poetry's carets and bars are semver's.
  const fits = (version: string): boolean =>
    pep440.validRange(range) ? pep440.satisfies(version, range) : semver.satisfies(version, range.replaceAll(",", " "));
  if (fits(IMAGE_VERSIONS.python ?? "")) return inWorkflows(fits) ?? anyVersion("python", asked);
  const newest = SERIES.find((series) => fits(`${series}.99`));
  if (newest) return { tool: "python", ...asked, accepts: newest, versions: [`${newest}.*`] };
  const named = range.match(/\d+\.\d+(\.\d+)?/g)?.map((version) => `${semver.coerce(version)}`);
  const exact = named?.find(fits);
  return exact ? pinned("python", asked, exact) : unavailable("python", asked);
}

function mentionsPytest(folder: Folder): boolean {
  const settings = [PYPROJECT, "setup.py", "setup.cfg", "tox.ini", ...folder.list(/\.txt$/)];
  return (
    folder.list(/(^|\/)(conftest\.py|pytest\.ini)$/).length > 0 ||
    settings.some((file) => folder.text(file)?.includes("pytest"))
  );
}

const PYTEST = "python -m pytest";

/** pytest also runs unittest's tests, so unittest is chosen only where it saves having any set-up. */
function testCommand(folder: Folder, hasDependencies: boolean): string | undefined {
  const tests = folder.list(PYTHON_TEST_NAME);
  if (mentionsPytest(folder)) return tests.length > 0 || folder.has("pytest.ini", "conftest.py") ? PYTEST : undefined;
  if (tests.length === 0) return undefined;
  if (folder.has("manage.py")) return "python manage.py test";
  const [, where, name] = /^(?:([\w-]+)\/)?(test[^/]*)$/.exec(tests[0] ?? "") ?? [];
  const isPlainUnittest =
    name && tests.length === 1 && /^(import|from) unittest\b/m.test(folder.text(tests[0] ?? "") ?? "");
  return isPlainUnittest && !hasDependencies ? `python -m unittest discover${where ? ` -s ${where}` : ""}` : PYTEST;
}

interface InstallerRules {
  recognises(folder: Folder): boolean;
  install(folder: Folder): Step[];
  /** The command that adds packages to `.venv`. */
  add: string;
}

export function pythonEcosystem(name: string, rules: InstallerRules): Ecosystem {
  const plan = (folder: Folder): Plan => {
    const steps = rules.install(folder);
    const test = testCommand(folder, steps.length > 0);
    const addPytest = `.venv/bin/python -c 'import pytest' 2>/dev/null || ${rules.add} pytest`;
    const command = steps.length > 0 ? addPytest : `${MAKE_VENV} && ${rules.add} pytest`;
    const install: Step[] = test === PYTEST ? [...steps, { command, need: "optional" }] : steps;
    // Only the outermost environment is on PATH.
    const activate = folder.path && install.length > 0 ? ". .venv/bin/activate && " : "";
    return { install, test: test && `${activate}${test}`, toolchains: [pythonVersion(folder, install.length > 0)] };
  };
  return { name, language: "python", recognises: rules.recognises, plan };
}
