import { realpathSync } from "node:fs";
import { join } from "node:path";
import { latin1ToUtf8, lstatIfPresent } from "../fs-and-paths.js";
import type { Git } from "../git/git-runner.js";
import { readLfsPointers } from "../git/lfs-pointers.js";
import { type GitEntry, listIndexEntries, readObjectInfo, updateIndex } from "../git/plumbing-commands.js";
import type { AllowedFolder, LfsBlobsByPointer } from "../step-types.js";
import { openGitOnRepositoryObjects } from "./commit-history.js";
import { locateRepository, type RepositoryLocation } from "./locate-repository.js";

type RepositoryFolders = Omit<RepositoryLocation, "alternates">;

/** A commit, and the repository that has it. */
export interface CommitInRepository {
  folders: RepositoryFolders;
  git: Git;
  commit: string;
}

export async function listSubmoduleNames(
  { git, commit }: Pick<CommitInRepository, "git" | "commit">,
  path: string,
): Promise<string[]> {
  const { stdout } = await git.tryRun(["config", "-z", "--no-includes", "--list", `--blob=${commit}:.gitmodules`]);
  const settings = stdout.toString().split("\0");
  return settings.flatMap((setting) => {
    const [, name, value] = /^submodule\.(.+)\.path\n(.*)$/s.exec(setting) ?? [];
    return name && value === path && !name.split("/").includes("..") ? [name] : [];
  });
}

/** The repository at exactly this folder, if it passes the same checks as the outer one. */
function repositoryAt(roots: AllowedFolder[], dir: string): RepositoryFolders | undefined {
  try {
    const found = locateRepository(roots, dir);
    return found.work_tree === dir ? found : undefined;
  } catch {
    return undefined;
  }
}

/** Looks for a submodule's commit in the user's checkout, and then under `.git/modules`. A mirror holds it itself. */
export async function findSubmodule(
  roots: AllowedFolder[],
  parent: CommitInRepository,
  link: GitEntry,
  gitDir: string,
): Promise<CommitInRepository | undefined> {
  const { work_tree, git_dir, common_dir, mirror } = parent.folders;
  const path = latin1ToUtf8(link.path);
  const kept = (await listSubmoduleNames(parent, path)).flatMap((name) =>
    [git_dir, common_dir].map((dir) => join(dir, "modules", name)),
  );
  for (const dir of mirror ? [common_dir] : [join(work_tree, path), ...kept]) {
    const folders = mirror ? parent.folders : repositoryAt(roots, dir);
    if (!folders) continue;
    const git = openGitOnRepositoryObjects(folders.common_dir, gitDir, link.id, [link.id]);
    if ((await readObjectInfo(git, [link.id]))[0]?.type === "commit") return { folders, git, commit: link.id };
  }
  return undefined;
}

/** Stores the user's downloaded LFS files as blobs and adds them to `files`. Returns true if any is not downloaded. */
export async function copyLfsFiles(
  { git, folders }: CommitInRepository,
  entries: GitEntry[],
  store: Git,
  files: LfsBlobsByPointer,
): Promise<boolean> {
  const workTree = join(folders.common_dir, "lfs/objects");
  const pointers = [...(await readLfsPointers(git, entries))]
    .filter(([id]) => !files[id])
    .map(([id, { oid, size }]) => ({ id, size, path: `${oid.slice(0, 2)}/${oid.slice(2, 4)}/${oid}` }));
  const local = pointers.filter(({ path, size }) => {
    const file = join(workTree, path);
    const stats = lstatIfPresent(file);
    return stats?.isFile() && stats.size === size && realpathSync(file) === join(realpathSync(workTree), path);
  });
  if (local.length > 0) {
    // With no threshold, git streams every file straight into a pack.
    const config = { "core.bigFileThreshold": "0", "pack.compression": "1" };
    const writer = store.with({ workTree, index: join(git.options.gitDir, "lfs-index"), config });
    const paths = local.map(({ path }) => path);
    await updateIndex(writer, ["--add"], paths);
    const stored = await listIndexEntries(writer);
    for (const { id, path } of local) files[id] = stored.get(path)?.id;
  }
  return local.length < pointers.length;
}
