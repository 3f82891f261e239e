import { expect, test } from "vitest";
import { isManifest } from "../../../src/helper/repository/manifests.js";
import { chooseEvictions } from "../../../src/launcher/environments/shelf.js";
import { Builds } from "../../../src/server/projects/builds.js";
import { detectSetup } from "../../../src/server/projects/detect.js";
import { planProject } from "../../../src/server/projects/project.js";
import { Slots } from "../../../src/server/scheduler/slots.js";

const NODE = { "package.json": '{"dependencies":{"a":"1"}}' };
const PIP = ".venv/bin/python -m pip install";
const EDITABLE = `${PIP} -e '.[dev,test,tests,testing]'`;

function manifests(files, commit = "a") {
  const top = Object.keys(files).filter(isManifest);
  const texts = Object.fromEntries(Object.entries(files).map(([path, text]) => [path, { text }]));
  return { commit, top, texts, digest: JSON.stringify(top.map((name) => files[name])), mentioned: files };
}

function plan(head, { pinned = head, fromBranch = false, hosts = ["registry.example"] } = {}) {
  const config = { images: { go: {} }, setup: { allow_hosts: hosts } };
  return planProject(config, { repository: "/r", head: manifests(head), pinned: manifests(pinned, "b"), fromBranch });
}

test.each([
  [{}, undefined],
  [{ "package.json": '{"dependencies":{},"scripts":{"test":"node t"}}' }, undefined],
  [{ "requirements.txt": "# none\n", "pyproject.toml": "[project]\ndependencies = []\n" }, undefined],
  [NODE, "npm install"],
  [{ "package.json": '{"workspaces":["p/*"]}', "package-lock.json": "" }, "npm ci"],
  [{ "package.json": "{}", "pnpm-workspace.yaml": "", "pnpm-lock.yaml": "" }, "pnpm install --frozen-lockfile"],
  [{ ...NODE, "yarn.lock": "" }, "yarn install --non-interactive --frozen-lockfile"],
  [{ "package.json": '{"packageManager":"npm@9","workspaces":["p"]}', "yarn.lock": "" }, "npm install"],
  [
    { "package.json": '{"packageManager":"yarn@4.5.0","workspaces":["p"]}' },
    "YARN_NODE_LINKER=node-modules yarn install",
  ],
  [
    { "uv.lock": "", ".python-version": "3.9" },
    "{ uv python find || export UV_PYTHON=python3; } && uv sync --all-packages --frozen --all-extras",
  ],
  [{ "pyproject.toml": "", "uv.lock": "" }, "uv sync --all-packages --frozen --all-extras"],
  [{ "pyproject.toml": '[project]\ndependencies = [\n  "a",\n]' }, `python3 -m venv .venv && ${EDITABLE}`],
  [
    { ...NODE, "requirements.txt": "a", "requirements-dev.txt": "b", "requirements-docs.txt": "c" },
    `npm install && python3 -m venv .venv && ${PIP} -r requirements.txt -r requirements-dev.txt`,
  ],
])("detects %j", (files, command) => {
  expect(detectSetup(manifests(files))).toBe(command);
});

test("a caller's own Python environment replaces the detected one, and no other", () => {
  expect(detectSetup(manifests({ ...NODE, "requirements.txt": "a" }), true)).toBe("npm install");
});

test.each([
  ["checks: x\nsetpu: y\n", ".agentbox.yaml:2: setpu is not a known key."],
  ["\n\nimage: rust\n", ".agentbox.yaml:3: image is not among the config's images; use one of: go."],
  ["dependency_folders:\n  - a\n  - ../b\n", ".agentbox.yaml:3: dependency_folders.1 must be a folder inside"],
  ["setup: [a]\n", ".agentbox.yaml:1: setup must be a shell command, or false for none."],
])("a mistake in %j is refused with its line and key", (text, message) => {
  expect(() => plan({ ".agentbox.yaml": text })).toThrow(message);
});

test("with no allowed host, a recognised project runs with a warning and a given set-up still runs", () => {
  expect(plan(NODE, { hosts: [] })).toEqual({
    project: {},
    warnings: [expect.objectContaining({ code: "setup_skipped" })],
  });
  expect(plan({ ".agentbox.yaml": "setup: make" }, { hosts: [] }).project.setup.recipe.command).toBe("make");
  expect(plan({ ...NODE, ".agentbox.yaml": "setup: false" }, { hosts: [] })).toEqual({ project: {}, warnings: [] });
});

test("a branch's settings never count, and its set-up is cached apart from the user's", () => {
  const head = { ...NODE, ".agentbox.yaml": "checks: mine" };
  const pinned = { "package.json": '{"dependencies":{"b":"1"}}', ".agentbox.yaml": "checks: theirs\nsetup: theirs" };
  expect(plan(head, { pinned }).project).toEqual(plan(head).project);
  const { project } = plan(head, { pinned, fromBranch: true });
  expect(project).toMatchObject({ checks: "mine", setup: { commit: "b", recipe: { command: "npm install" } } });
  const merged = plan({ ...pinned, ".agentbox.yaml": "checks: mine" });
  expect(project.setup.recipe.inputs).not.toBe(merged.project.setup.recipe.inputs);
});

test("a script that the set-up names is part of the key, and one that the checks name is not", () => {
  const files = { ".agentbox.yaml": "setup: ./setup.sh\nchecks: ./test.sh", "setup.sh": "1", "test.sh": "1" };
  const inputs = (change) => plan({ ...files, ...change }).project.setup.recipe.inputs;
  expect(inputs({ "setup.sh": "2" })).not.toBe(inputs({}));
  expect(inputs({ "test.sh": "2" })).toBe(inputs({}));
});

test("eviction takes the least recently used, and never what is held", () => {
  const stock = ["d", "c", "b", "a"].map((key, n) => ({ key, bytes: 10, usedAt: -n }));
  expect(chooseEvictions(stock, new Set(["a"]), 20)).toEqual(["b", "c"]);
  expect(chooseEvictions(stock, new Set(["a", "d"]), 0)).toEqual(["b", "c"]);
  expect(chooseEvictions(stock, new Set(), 40)).toEqual([]);
});

test("a shared build outlives a waiter's cancel, and others wait for their turn", async () => {
  const builds = new Builds(new Slots(1, () => 1));
  const started = [];
  const work = (_, signal) => new Promise((finish) => started.push({ finish, signal }));
  const [cancel, never] = [new AbortController(), new AbortController().signal];
  const [first, second, other] = [
    builds.join({ key: "k", user: "owner" }, cancel.signal, work),
    builds.join({ key: "k", user: "owner" }, never, work),
    builds.join({ key: "l", user: "owner" }, never, work),
  ];
  cancel.abort();
  await expect(first).rejects.toThrow("aborted");
  expect(started.map(({ signal }) => signal.aborted)).toEqual([false]);
  started[0].finish();
  await second;
  await expect.poll(() => started.length).toBe(2);
  started[1].finish();
  await other;
});
