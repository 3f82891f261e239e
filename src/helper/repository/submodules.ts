import { join } from "node:path";
import { bytesOf } from "../files.js";
import type { Git } from "../git/git.js";
import { describeObjects, type Entry } from "../git/objects.js";
import type { AllowedFolder } from "../step-types.js";
import { readObjectsOf } from "./history.js";
import { type Location, locate } from "./locate.js";

export type Place = Omit<Location, "alternates">;

/** A commit, and the repository that has it. */
export interface Source {
  place: Place;
  git: Git;
  commit: string;
}

async function namesOf({ git, commit }: Source, path: string): Promise<string[]> {
  const { stdout } = await git.attempt(["config", "-z", "--no-includes", "--list", `--blob=${commit}:.gitmodules`]);
  const settings = stdout.toString().split("\0");
  return settings.flatMap((setting) => {
    const [, name, value] = /^submodule\.(.+)\.path\n(.*)$/s.exec(setting) ?? [];
    return name && value === path && !name.split("/").includes("..") ? [name] : [];
  });
}

/** The repository at exactly this folder, if it passes the checks that the one around it did. */
function repositoryAt(roots: AllowedFolder[], dir: string): Place | undefined {
  try {
    const found = locate(roots, dir);
    return found.work_tree === dir ? found : undefined;
  } catch {
    return undefined;
  }
}

/** Finds a submodule's commit in the user's checkout, or else among the git folders that outlive one. */
export async function findSubmodule(
  roots: AllowedFolder[],
  parent: Source,
  link: Entry,
  gitDir: string,
): Promise<Source | undefined> {
  const { work_tree, git_dir, common_dir } = parent.place;
  const path = bytesOf(link.path).toString();
  const kept = (await namesOf(parent, path)).flatMap((name) =>
    [git_dir, common_dir].map((dir) => join(dir, "modules", name)),
  );
  for (const dir of [join(work_tree, path), ...kept]) {
    const place = repositoryAt(roots, dir);
    if (!place) continue;
    const git = readObjectsOf(place.common_dir, gitDir, link.id, [link.id]);
    if ((await describeObjects(git, [link.id]))[0]?.type === "commit") return { place, git, commit: link.id };
  }
  return undefined;
}
