import { lstat, realpath, stat } from "node:fs/promises";
import { dirname, resolve } from "node:path";
import type { User } from "../../config/lookup.js";
import { reposRootSchema } from "../../config/users-and-roots.js";
import { AgentboxError } from "../../contract/errors.js";
import { OWNER } from "../../contract/names.js";
import {
  isInAllowedRoots,
  isPathWithin,
  outsideRootsMessage,
  toRealRootPath,
} from "../../helper/repository/allowed-roots.js";
import type { AllowedFolder } from "../../helper/step-types.js";
import { errnoOf } from "../../util/errors.js";
import type { Mount } from "../executors/docker/engine/engine.js";

/** A user's roots, and the read-only mounts that show them to a helper at their own paths. */
export interface ExposedRoots {
  roots: AllowedFolder[];
  mounts: Mount[];
}

async function findRoot(path: string): Promise<AllowedFolder & { present: boolean }> {
  try {
    const real = await realpath(path);
    if (reposRootSchema.safeParse(real).success) return { path, real, present: (await stat(real)).isDirectory() };
  } catch (error) {
    // The engine can mount a folder that this process may not look into.
    return { path, real: path, present: errnoOf(error) === "EACCES" };
  }
  throw new AgentboxError("invalid_config", `repos_root ${path} leads to a system folder; name another.`);
}

/** A mount passes the closed folders above it, so a link of the user's own could show them another's files. */
async function refuseOwnLinks({ name, uid }: User, { path, real }: AllowedFolder): Promise<void> {
  if (name === OWNER || uid === 0 || path === real) return;
  for (let part = path; part !== "/"; part = dirname(part)) {
    const stats = await lstat(part).catch(() => undefined);
    if (!stats?.isSymbolicLink() || stats.uid !== uid) continue;
    const sentence = `repos_root ${path} goes through ${part}, a link that ${name} can change; ask an admin to name the real folder.`;
    throw new AgentboxError("repository_refused", sentence);
  }
}

/**
 * The folder to mount for a root: the highest on its way that the user owns. They can swap any below that for a link,
 * unseen in a closed home, and the engine would follow it as root. This way the helper meets the link, as the user.
 */
async function findFolderToShare({ name, uid }: User, { real }: AllowedFolder): Promise<string> {
  if (name === OWNER || uid === 0) return real;
  let anchor = real;
  for (let dir = dirname(real); dir !== "/"; dir = dirname(dir)) {
    const stats = await lstat(dir).catch(() => undefined);
    if (stats?.isDirectory() && stats.uid === uid && reposRootSchema.safeParse(dir).success) anchor = dir;
  }
  return anchor;
}

async function foldersToShare(user: User, roots: AllowedFolder[]): Promise<Mount[]> {
  const anchors = await Promise.all(roots.map((root) => findFolderToShare(user, root)));
  const sources = new Map(anchors.map((anchor) => [anchor, anchor]));
  // Git's own pointers may use either name. A link inside another mount is already there to follow.
  for (const { path, real } of roots)
    if (!anchors.some((anchor) => isPathWithin(anchor, path))) sources.set(path, real);
  return [...sources].map(([target, source]) => ({ source, target }));
}

/** The roots through which to look at `path`. One that is outside them by its very name costs no container. */
export async function exposeRoots(user: User, path: string): Promise<ExposedRoots> {
  const found = await Promise.all(user.roots.map(findRoot));
  await Promise.all(found.map((root) => refuseOwnLinks(user, root)));
  const roots = found.map((root) => ({ path: root.path, real: root.real }));
  const real = toRealRootPath(roots, resolve(path));
  const subject = `The path ${JSON.stringify(path)}`;
  if (path.includes("\0")) throw new AgentboxError("repository_refused", `${subject} holds a NUL; check repo_path.`);
  if (!isInAllowedRoots(roots, real))
    throw new AgentboxError("repository_refused", outsideRootsMessage(subject, roots));
  const present = found.filter((root) => root.present);
  if (!present.some((root) => isPathWithin(root.real, real))) {
    throw new AgentboxError("repository_refused", `${subject} does not exist, nor does its repos_root; check both.`);
  }
  return { roots, mounts: await foldersToShare(user, present) };
}

/** The first of the `marked` roots that a path lies in or holds, by name or where links lead. */
export async function findOverlappingRoot(marked: string[], paths: string[]): Promise<string | undefined> {
  const spellings = async (path: string): Promise<string[]> => [
    resolve(path),
    await realpath(path).catch(() => resolve(path)),
  ];
  const places = (await Promise.all(paths.map(spellings))).flat();
  for (const root of marked) {
    const names = await spellings(root);
    if (names.some((name) => places.some((place) => isPathWithin(name, place) || isPathWithin(place, name))))
      return root;
  }
  return undefined;
}
