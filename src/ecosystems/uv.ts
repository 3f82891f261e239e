import { valueAtPath } from "../util/json.js";
import type { ProjectSetupStep } from "./ecosystem.js";
import { createPythonEcosystem, PYPROJECT, TEST_GROUP_REGEX } from "./python-common.js";
import { keysAtPath, type RepoFolder } from "./repo-folder.js";

/** If the pinned Python could not be had, uv takes the one on PATH. `requires-python` still holds. */
const ANY_PYTHON = "{ uv python find || export UV_PYTHON=python3; } && ";

function recognises(folder: RepoFolder): boolean {
  if (folder.has("uv.lock")) return true;
  return (
    !folder.has("poetry.lock") && /^\[(tool\.uv\.workspace|dependency-groups)\]/m.test(folder.text(PYPROJECT) ?? "")
  );
}

function install(folder: RepoFolder): ProjectSetupStep[] {
  const pyproject = folder.toml(PYPROJECT);
  const choosePython = folder.selfAndAncestors().some((each) => each.has(".python-version")) ? ANY_PYTHON : "";
  // Tests often need an extra, but extras may be declared to exclude each other.
  const extras = valueAtPath(pyproject, "tool", "uv", "conflicts") ? "" : " --all-extras";
  const sync = `${choosePython}uv sync --all-packages${folder.has("uv.lock") ? " --frozen" : ""}${extras}`;
  const groups = keysAtPath(pyproject, "dependency-groups").filter((group) => TEST_GROUP_REGEX.test(group));
  const withGroups: ProjectSetupStep = { command: [sync, ...groups].join(" --group "), need: "optional" };
  return [{ command: sync, need: "required" }, ...(groups.length > 0 ? [withGroups] : [])];
}

export const uvEcosystem = createPythonEcosystem("uv", { recognises, install, add: "uv pip install --python .venv" });
