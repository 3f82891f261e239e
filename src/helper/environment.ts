import { lstatSync, readdirSync, rmdirSync, unlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { isManifest } from "../ecosystems/manifest-names.js";
import { type BytePath, lstatIfPresent, pathIn } from "./files.js";
import { makeGitDir } from "./git/git-dir.js";
import { attempt, removeTrees, run } from "./program.js";
import type { StepRequest, StepResult } from "./step-types.js";
import { runDirOf } from "./workspace/run-dir.js";
import { listSetupSources, ownFoldersFile } from "./workspace/setup-files.js";
import { allow, MAX_PATH_BYTES } from "./workspace/sweep.js";
import { foldersOf } from "./workspace/view.js";

/** What package managers write. It follows from the manifests, or is brought up to date by the tool that reads it. */
const INSTALLED =
  /(^|\/)(node_modules|\.?venv|__pycache__|[^/]+\.egg-info|\.eggs|\.pnpm-store|\.yarn|\.husky|\.hypothesis)$/;

const COMPILED = /\.(so|node|[oa]|class|jar|wasm)$|(^|\/)(dist|build|out|target)\//;

/** Where `go install`, `cargo install` and the like put programs, which may have been built from the workspace. */
const PROGRAM_FOLDERS = ["go/bin", ".cargo/bin", ".local/bin"];

/** A login shell or an agent would read these, and set-up must not configure either. */
const NOT_KEPT_IN_HOME = [".profile", ".bash_profile", ".bash_login", ".agent", ".agents", ".claude", ".gemini"];

export async function weigh({ dir }: StepRequest<"weigh">): Promise<StepResult<"weigh">> {
  // It fails whenever a file goes away under it, and has still counted the rest.
  const { stdout } = await attempt(["du", "-s", "--block-size=1", dir], {});
  return { bytes: Number.parseInt(stdout.toString(), 10) || 0 };
}

/** Removes the checkout's own files and the folders that this empties. It follows no link. */
function removeSources(workspace: string, files: Set<BytePath>, folders: Set<BytePath>, prefix: BytePath = ""): void {
  allow(pathIn(workspace, prefix), 0o700);
  for (const name of readdirSync(pathIn(workspace, prefix), "latin1")) {
    const path = prefix + name;
    const file = pathIn(workspace, path);
    if (!lstatSync(file).isDirectory()) {
      if (files.has(path)) unlinkSync(file);
    } else if (folders.has(path)) {
      removeSources(workspace, files, folders, `${path}/`);
      if (readdirSync(file).length === 0) rmdirSync(file);
    }
  }
}

type Found = Pick<StepResult<"save-environment">, "generated" | "compiled" | "venv">;

/** Looks through what set-up left, outer folders first. */
function inspect(workspace: string, ownFolders: BytePath[]): Found {
  const found: Found = { generated: false, compiled: false };
  const folders = [""];
  for (const prefix of folders) {
    allow(pathIn(workspace, prefix), 0o700);
    for (const name of readdirSync(pathIn(workspace, prefix), "latin1")) {
      const path = prefix + name;
      if (path.length > MAX_PATH_BYTES) continue;
      const isFolder = lstatSync(pathIn(workspace, path)).isDirectory();
      if (isFolder && /^([\w.-]+\/)*\.?venv$/.test(path)) found.venv ??= path;
      if (INSTALLED.test(path) || ownFolders.includes(path) || isManifest(path)) continue;
      if (isFolder) folders.push(`${path}/`);
      found.generated ||= !isFolder;
      found.compiled ||= !isFolder && COMPILED.test(path);
    }
  }
  return found;
}

async function keepUntracked(setupDir: string, like: string, named: string[], tmp: string): Promise<Found> {
  const { workspace } = runDirOf(setupDir);
  const files = new Set((await listSetupSources(makeGitDir(join(tmp, "git"), { like }), setupDir)).keys());
  const folders = new Set([...files].flatMap(foldersOf));
  removeSources(workspace, files, folders);
  const gitDir = join(workspace, ".git");
  if (lstatIfPresent(gitDir)?.isDirectory()) await run(["chmod", "-R", "u+rwX", gitDir]);
  await removeTrees(gitDir);
  const own = named.map((path) => Buffer.from(path).toString("latin1")).filter((path) => !folders.has(path));
  writeFileSync(ownFoldersFile(setupDir), JSON.stringify(own));
  return inspect(workspace, own);
}

/** A package manager's command there is a link, and `mvn install` leaves a record of its own. */
async function hasInstalledPrograms(home: string): Promise<boolean> {
  const searches = [
    [...PROGRAM_FOLDERS, "-type", "f"],
    [".m2", "-name", "maven-metadata-local.xml"],
  ];
  const found = await Promise.all(
    searches.map((search) => attempt(["find", ...search, "-print", "-quit"], { cwd: home })),
  );
  return found.some(({ stdout }) => stdout.length > 0);
}

/** Turns the folders that a set-up worked in into an environment's layers, where they are. */
export async function saveEnvironment(
  { dirs, project }: StepRequest<"save-environment">,
  tmp: string,
): Promise<StepResult<"save-environment">> {
  const found = project && (await keepUntracked(project.runDir, project.commit, project.folders, tmp));
  if (project) await removeTrees(...NOT_KEPT_IN_HOME.map((name) => join(project.home, name)));
  // The record that says it is whole must not reach the disk before it does.
  await run(["sync", "--file-system", ...dirs], {});
  const sizes = await Promise.all(dirs.map((dir) => weigh({ dir })));
  const generated = Boolean(project && (found?.generated || (await hasInstalledPrograms(project.home))));
  return { compiled: false, ...found, generated, bytes: sizes.reduce((sum, { bytes }) => sum + bytes, 0) };
}
