import { lstatSync, readdirSync, rmdirSync, unlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { isManifest } from "../ecosystems/manifest-names.js";
import {
  addOwnerPermissions,
  type BytePath,
  joinBytePath,
  lstatIfPresent,
  MAX_PATH_BYTES,
  parentFolders,
} from "./fs-and-paths.js";
import { makeGitDir } from "./git/git-dir.js";
import type { StepFunction, StepRequest, StepResult } from "./step-types.js";
import { removeRecursively, runProcess, tryRunProcess } from "./subprocess.js";
import { measureFolderBytes } from "./workspace/disk-usage.js";
import { environmentFolderListPath, listSetupCheckoutFiles } from "./workspace/files-left-by-setup.js";
import { runDirPaths } from "./workspace/run-dir.js";

/** What package managers write. It depends only on the manifests, or its own tool keeps it up to date. */
const INSTALLED_DEPENDENCIES =
  /(^|\/)(node_modules|\.?venv|__pycache__|[^/]+\.egg-info|\.eggs|\.pnpm-store|\.yarn|\.husky|\.hypothesis)$/;

const BUILD_OUTPUT = /\.(so|node|[oa]|class|jar|wasm)$|(^|\/)(dist|build|out|target)\//;

/** Where `go install`, `cargo install` and the like put programs, which may have been built from the workspace. */
const PROGRAM_FOLDERS = ["go/bin", ".cargo/bin", ".local/bin"];

/** A login shell or an agent would read these, and set-up must not configure either. */
const NOT_KEPT_IN_HOME = [".profile", ".bash_profile", ".bash_login", ".agent", ".agents", ".claude", ".gemini"];

/** Removes the checkout's own files and the folders that this empties. It follows no link. */
function removeSources(workspace: string, files: Set<BytePath>, folders: Set<BytePath>, prefix: BytePath = ""): void {
  addOwnerPermissions(joinBytePath(workspace, prefix), 0o700);
  for (const name of readdirSync(joinBytePath(workspace, prefix), "latin1")) {
    const path = prefix + name;
    const file = joinBytePath(workspace, path);
    if (!lstatSync(file).isDirectory()) {
      if (files.has(path)) unlinkSync(file);
    } else if (folders.has(path)) {
      removeSources(workspace, files, folders, `${path}/`);
      if (readdirSync(file).length === 0) rmdirSync(file);
    }
  }
}

type SetupOutputSummary = Pick<StepResult<"save-environment">, "generated" | "compiled" | "venv">;

/** Walks the files that the set-up left, outer folders first. */
function summariseSetupOutput(workspace: string, ownFolders: BytePath[]): SetupOutputSummary {
  const found: SetupOutputSummary = { generated: false, compiled: false };
  const folders = [""];
  for (const prefix of folders) {
    addOwnerPermissions(joinBytePath(workspace, prefix), 0o700);
    for (const name of readdirSync(joinBytePath(workspace, prefix), "latin1")) {
      const path = prefix + name;
      if (path.length > MAX_PATH_BYTES) continue;
      const isFolder = lstatSync(joinBytePath(workspace, path)).isDirectory();
      if (isFolder && /^([\w.-]+\/)*\.?venv$/.test(path)) found.venv ??= path;
      if (INSTALLED_DEPENDENCIES.test(path) || ownFolders.includes(path) || isManifest(path)) continue;
      if (isFolder) folders.push(`${path}/`);
      found.generated ||= !isFolder;
      found.compiled ||= !isFolder && BUILD_OUTPUT.test(path);
    }
  }
  return found;
}

type SetupProject = NonNullable<StepRequest<"save-environment">["project"]>;

async function removeTrackedFiles(project: SetupProject, tmp: string): Promise<SetupOutputSummary> {
  const { runDir: setupDir, commit: sampleId, folders: named } = project;
  const { workspace } = runDirPaths(setupDir);
  const files = new Set((await listSetupCheckoutFiles(makeGitDir(join(tmp, "git"), { sampleId }), setupDir)).keys());
  const folders = new Set([...files].flatMap(parentFolders));
  removeSources(workspace, files, folders);
  const gitDir = join(workspace, ".git");
  if (lstatIfPresent(gitDir)?.isDirectory()) await runProcess(["chmod", "-R", "u+rwX", gitDir]);
  await removeRecursively(gitDir);
  const own = named.map((path) => Buffer.from(path).toString("latin1")).filter((path) => !folders.has(path));
  writeFileSync(environmentFolderListPath(setupDir), JSON.stringify(own));
  return summariseSetupOutput(workspace, own);
}

/** Only regular files count, since package managers' own commands are links. `mvn install` leaves a metadata file. */
async function hasInstalledPrograms(home: string): Promise<boolean> {
  const searches = [
    [...PROGRAM_FOLDERS, "-type", "f"],
    [".m2", "-name", "maven-metadata-local.xml"],
  ];
  const found = await Promise.all(
    searches.map((search) => tryRunProcess(["find", ...search, "-print", "-quit"], { cwd: home })),
  );
  return found.some(({ stdout }) => stdout.length > 0);
}

/** Turns the folders that a set-up worked in into an environment's layers, without moving them. */
export const saveEnvironment: StepFunction<"save-environment"> = async ({ dirs, project }, tmp) => {
  const found = project && (await removeTrackedFiles(project, tmp));
  if (project) await removeRecursively(...NOT_KEPT_IN_HOME.map((name) => join(project.home, name)));
  // The files must reach the disk before the launcher records the environment as complete.
  await runProcess(["sync", "--file-system", ...dirs]);
  const sizes = await Promise.all(dirs.map((dir) => measureFolderBytes(dir)));
  const generated = Boolean(project && (found?.generated || (await hasInstalledPrograms(project.home))));
  return { compiled: false, ...found, generated, bytes: sizes.reduce((sum, bytes) => sum + bytes, 0) };
};
