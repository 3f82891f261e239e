import type { Manifests } from "../../contract/environment-api.js";

const NODE_FIELDS = ["dependencies", "devDependencies", "optionalDependencies", "peerDependencies", "workspaces"];
const REQUIREMENTS = /^((dev|tests?)[-_]requirements|requirements([-_](dev|tests?|testing))?)\.txt$/;
const PIP = ".venv/bin/python -m pip install";
/** `uv init` pins whichever Python it found, which the image seldom has. `requires-python` still holds. */
const UV_ANY_PYTHON = "{ uv python find || export UV_PYTHON=python3; }";

function textOf({ texts }: Manifests, path: string): string | undefined {
  const file = texts[path];
  return file && "text" in file ? file.text : undefined;
}

/** Nothing for one that cannot be read, which the package manager is left to explain. */
function parsePackage(text = ""): Record<string, unknown> | undefined {
  try {
    return Object(JSON.parse(text));
  } catch {
    return undefined;
  }
}

function nodeSetup(manifests: Manifests): string[] {
  const has = (name: string): boolean => manifests.top.includes(name);
  if (!has("package.json")) return [];
  const fields = parsePackage(textOf(manifests, "package.json"));
  const isBare = fields && NODE_FIELDS.every((name) => Object.keys(fields[name] ?? {}).length === 0);
  if (isBare && !has("pnpm-workspace.yaml")) return [];

  const locked = {
    pnpm: has("pnpm-lock.yaml"),
    yarn: has("yarn.lock"),
    npm: has("package-lock.json") || has("npm-shrinkwrap.json"),
  };
  const manager =
    /^(npm|pnpm|yarn)@/.exec(String(fields?.packageManager))?.[1] ??
    Object.entries(locked).find(([, present]) => present)?.[0] ??
    (has("pnpm-workspace.yaml") ? "pnpm" : "npm");
  if (manager === "pnpm") return [`pnpm install --${locked.pnpm ? "" : "no-"}frozen-lockfile`];
  if (manager === "npm") return [locked.npm ? "npm ci" : "npm install"];
  const isModern = has(".yarnrc.yml") || /^yarn@(?![01]\.)\d/.test(String(fields?.packageManager));
  if (isModern) return ["YARN_NODE_LINKER=node-modules yarn install"];
  return [`yarn install --non-interactive${locked.yarn ? " --frozen-lockfile" : ""}`];
}

function pythonSetup(manifests: Manifests): string[] {
  const { top } = manifests;
  const pyproject = textOf(manifests, "pyproject.toml") ?? "";
  if (top.includes("uv.lock") || /^\[(tool\.uv\.workspace|dependency-groups)\]/m.test(pyproject)) {
    const sync = `uv sync --all-packages${top.includes("uv.lock") ? " --frozen" : ""}`;
    const choosePython = top.includes(".python-version") ? [UV_ANY_PYTHON] : [];
    // Tests often need an extra, but extras may be declared to exclude each other.
    return [...choosePython, /^conflicts\s*=/m.test(pyproject) ? sync : `${sync} --all-extras`];
  }
  const isEmpty = (name: string): boolean => !/^\s*[^\s#]/m.test(textOf(manifests, name) ?? "unread");
  const lists = top.filter((name) => REQUIREMENTS.test(name) && !isEmpty(name));
  const declares =
    top.includes("setup.py") ||
    /^(dependencies\s*=\s*\[\s*[^\s\]]|dynamic\s*=.*dependencies|\[(project\.optional-|tool\.poetry\.)dependencies\])/m.test(
      pyproject,
    );
  if (lists.length === 0 && !declares) return [];
  const isPackage = declares || /^\[build-system\]/m.test(pyproject);
  return [
    "python3 -m venv .venv",
    ...(lists.length > 0 ? [`${PIP} ${lists.map((name) => `-r ${name}`).join(" ")}`] : []),
    // Last and editable, so that imports find the workspace's files. An extra that does not exist is only a warning.
    ...(isPackage ? [`${PIP} -e '.[dev,test,tests,testing]'`] : []),
  ];
}

/** The command that installs what the top folder's manifests ask for, if they ask for anything. */
export function detectSetup(manifests: Manifests, hasPythonEnv = false): string | undefined {
  return [...nodeSetup(manifests), ...(hasPythonEnv ? [] : pythonSetup(manifests))].join(" && ") || undefined;
}
