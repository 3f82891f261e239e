import * as fs from "node:fs";
import { dirname, join } from "node:path";
import { expect, test } from "vitest";
import { pipeline, step } from "../support/pipeline.js";
import { commitFiles, git } from "../support/repos.js";

function write(dir, ...paths) {
  for (const path of paths) {
    fs.mkdirSync(dirname(join(dir, path)), { recursive: true });
    fs.writeFileSync(join(dir, path), "written\n");
  }
}

const filesIn = (dir) =>
  fs
    .readdirSync(dir, { recursive: true })
    .filter((path) => !fs.lstatSync(join(dir, path)).isDirectory())
    .sort();

/** Saves the environment of a set-up that did `act` in its workspace and home. */
async function setUp(act, folders = []) {
  const { dir, repo, begin } = pipeline();
  const path = repo({ "src/a": "a", "src/b": "b", "lib/c": "c", ".gitignore": "*.log\n" });
  const setup = await begin(path);
  await setup.checkout({ setupDir: setup.runDir });
  const sourceTime = fs.statSync(join(setup.workspace, "src/a")).mtimeMs;
  const home = join(dir, "home");
  fs.mkdirSync(home);
  act(setup.workspace, home);
  const project = { runDir: setup.runDir, home, commit: setup.base, folders };
  const saved = await step("save-environment", { dirs: [setup.runDir, home], project });
  return { path, begin, home, saved, sourceTime, setupDir: setup.runDir, layer: setup.workspace };
}

test("an environment has all that set-up left, but no tracked file and nothing that configures an agent", async () => {
  const { layer, home, saved } = await setUp((workspace, home) => {
    write(workspace, "src/a", "src/generated/client.js", "build.log", "api/.venv/pyvenv.cfg", ".git/hooks/pre-commit");
    write(home, ".cache/x", "notes", ".profile", ".claude/settings.json");
    fs.renameSync(join(workspace, "lib"), join(home, "lib"));
    fs.symlinkSync(join(home, "lib"), join(workspace, "lib"));
  });
  expect(fs.readdirSync(layer).sort()).toEqual(["api", "build.log", "lib", "src"]);
  expect(filesIn(join(layer, "src"))).toEqual(["generated/client.js"]);
  expect(filesIn(home)).toEqual([".cache/x", "lib/c", "notes"]);
  expect(saved).toMatchObject({ generated: true, venv: "api/.venv" });
});

test("dependencies and build caches do not tie an environment to its commit", async () => {
  const left = ["node_modules/a/b", "src/x.egg-info/PKG-INFO", "package-lock.json", "target/debug/x", "tools/bin/x"];
  const { saved } = await setUp((workspace) => write(workspace, ...left), ["target", "tools/bin"]);
  expect(saved.generated).toBe(false);
});

test.each([
  ["workspace", "src/client.js", false],
  ["workspace", "src/_speedups.so", true],
  ["workspace", "dist/index.js", true],
  ["home", "go/bin/tool", false],
  ["home", ".m2/repository/a/maven-metadata-local.xml", false],
])("in the %s, %s ties an environment to its commit", async (place, path, compiled) => {
  const { saved } = await setUp((workspace, home) => write({ workspace, home }[place], path));
  expect(saved).toMatchObject({ generated: true, compiled });
});

test("nothing of set-up's is collected, and the agent's own files beside it are", async () => {
  const left = ["src/generated/client.js", "target/old", "node_modules/a", "tools/bin/x"];
  const { path, begin, setupDir } = await setUp((workspace) => write(workspace, ...left), ["target", "src"]);
  const task = await begin(path);
  write(task.workspace, "src/generated/client.js", "target/new", "node_modules/.cache", "tools/new", "src/new");
  expect(await task.finish({ setupDir })).toMatchObject({
    changed: ["A src/new", "A tools/new"],
    left_out: [{ path: "src/generated/client.js", reason: "from_setup" }],
  });
});

test("only files that differ from set-up's are newer than what it built, also in a reused workspace", async () => {
  const { path, begin, setupDir, sourceTime } = await setUp(() => {});
  const first = git(path, "rev-parse", "HEAD");
  commitFiles(path, { "src/b": "changed" });
  const task = await begin(path);
  const timesAfter = async (options) => {
    await task.checkout(options);
    return ["src/a", "src/b"].map((name) => fs.statSync(join(task.workspace, name)).mtimeMs);
  };
  // As if the workspace had last served an environment of the newer commit.
  expect(await timesAfter({ setupDir: task.runDir })).toEqual([sourceTime, sourceTime]);
  const [same, changed] = await timesAfter({ setupDir, reuse: true });
  expect(same).toBe(sourceTime);
  expect(changed).toBeGreaterThan(fs.statSync(join(setupDir, "own-folders.json")).mtimeMs);
  expect(await task.collect({ setupDir })).toMatchObject({ commit: undefined });
  expect(await timesAfter({ setupDir, reuse: true, commit: first })).toEqual([sourceTime, sourceTime]);
});
