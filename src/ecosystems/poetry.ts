import type { ProjectSetupStep } from "./ecosystem.js";
import {
  createPythonEcosystem,
  MAKE_VENV,
  PIP_INSTALL,
  PIP_INSTALL_EDITABLE,
  PYPROJECT,
  TEST_GROUP_REGEX,
} from "./python-common.js";
import { keysAtPath, type RepoFolder } from "./repo-folder.js";

function recognises(folder: RepoFolder): boolean {
  if (folder.has("poetry.lock")) return folder.has(PYPROJECT);
  // With no lockfile, requirements lists beside it are the better record of what the tests need.
  const settings = keysAtPath(folder.toml(PYPROJECT), "tool", "poetry");
  return !folder.has("requirements.txt") && settings.some((key) => /^(group|(dev-)?dependencies)$/.test(key));
}

function install(folder: RepoFolder): ProjectSetupStep[] {
  const pyproject = folder.toml(PYPROJECT);
  const groups = [...keysAtPath(pyproject, "tool", "poetry", "group"), ...keysAtPath(pyproject, "dependency-groups")];
  const poetry = ["poetry install --all-extras", ...groups.filter((name) => TEST_GROUP_REGEX.test(name))].join(
    " --with ",
  );
  // Poetry refuses a lockfile that is out of date, and pip can still install what the project itself needs.
  const command = `${MAKE_VENV} && { (. .venv/bin/activate && ${poetry}) || { ${PIP_INSTALL_EDITABLE}; false; }; }`;
  return [{ command, need: "optional" }];
}

export const poetryEcosystem = createPythonEcosystem("poetry", { recognises, install, add: PIP_INSTALL });
