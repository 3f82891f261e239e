import type { Step } from "./ecosystem.js";
import { type Folder, keysAt } from "./folder.js";
import { INSTALL_EDITABLE, MAKE_VENV, PIP_INSTALL, PYPROJECT, pythonEcosystem, TEST_GROUP } from "./python.js";

function recognises(folder: Folder): boolean {
  if (folder.has("poetry.lock")) return folder.has(PYPROJECT);
  // With no lockfile, requirements lists beside it are the better record of what the tests need.
  const settings = keysAt(folder.toml(PYPROJECT), "tool", "poetry");
  return !folder.has("requirements.txt") && settings.some((key) => /^(group|(dev-)?dependencies)$/.test(key));
}

function install(folder: Folder): Step[] {
  const pyproject = folder.toml(PYPROJECT);
  const groups = [...keysAt(pyproject, "tool", "poetry", "group"), ...keysAt(pyproject, "dependency-groups")];
  const poetry = ["poetry install --all-extras", ...groups.filter((group) => TEST_GROUP.test(group))].join(" --with ");
  // Poetry refuses a lockfile that is out of date, and pip can still install what the project itself needs.
  return [
    {
      command: `${MAKE_VENV} && { (. .venv/bin/activate && ${poetry}) || { ${INSTALL_EDITABLE}; false; }; }`,
      need: "optional",
    },
  ];
}

export const poetry = pythonEcosystem("poetry", { recognises, install, add: PIP_INSTALL });
