import { lstat, realpath, stat } from "node:fs/promises";
import { dirname, resolve } from "node:path";
import type { User } from "../../config/user-and-model-lookup.js";
import { reposRootSchema } from "../../config/users-and-roots.js";
import { AgentboxError } from "../../contract/errors.js";
import { DEFAULT_USER_NAME } from "../../contract/identifiers.js";
import {
  isInAllowedRoots,
  isPathWithin,
  outsideRootsMessage,
  toRealRootPath,
} from "../../helper/repository/allowed-roots.js";
import type { AllowedFolder } from "../../helper/step-types.js";
import { errnoCode } from "../../util/errors.js";
import type { StepMount } from "./git-operation-interfaces.js";

/** A user's roots, and the read-only folders that show them to a git step at their own paths. */
interface SharedRoots {
  roots: AllowedFolder[];
  folders: StepMount[];
}

async function findRoot(path: string): Promise<AllowedFolder & { present: boolean }> {
  try {
    const real = await realpath(path);
    if (reposRootSchema.safeParse(real).success) return { path, real, present: (await stat(real)).isDirectory() };
  } catch (error) {
    // A step can be given a folder that this process may not look into.
    return { path, real: path, present: errnoCode(error) === "EACCES" };
  }
  throw new AgentboxError("invalid_config", `repos_root ${path} leads to a system folder; name another.`);
}

/** Sharing a folder bypasses the permissions of its parents, so a user's own link could show them another user's files. */
async function refuseOwnLinks({ name, uid }: User, { path, real }: AllowedFolder): Promise<void> {
  if (name === DEFAULT_USER_NAME || uid === 0 || path === real) return;
  for (let part = path; part !== "/"; part = dirname(part)) {
    const stats = await lstat(part).catch(() => undefined);
    if (!stats?.isSymbolicLink() || stats.uid !== uid) continue;
    const sentence = `repos_root ${path} goes through ${part}, a link that ${name} can change; ask an admin to name the real folder.`;
    throw new AgentboxError("repository_refused", sentence);
  }
}

/**
 * The folder to share for a root is its highest ancestor that the user owns. They can replace any lower one with a
 * link, unseen in a closed home folder, and the engine would follow it as root. This way the step follows it, as them.
 */
async function findFolderToShare({ name, uid }: User, { real }: AllowedFolder): Promise<string> {
  if (name === DEFAULT_USER_NAME || uid === 0) return real;
  let highest = real;
  for (let dir = dirname(real); dir !== "/"; dir = dirname(dir)) {
    const stats = await lstat(dir).catch(() => undefined);
    if (stats?.isDirectory() && stats.uid === uid && reposRootSchema.safeParse(dir).success) highest = dir;
  }
  return highest;
}

async function foldersToShare(user: User, roots: AllowedFolder[]): Promise<StepMount[]> {
  const shared = await Promise.all(roots.map((root) => findFolderToShare(user, root)));
  const sources = new Map(shared.map((folder) => [folder, folder]));
  // Git's own pointers may use either name. A link inside another shared folder is already there to follow.
  for (const { path, real } of roots) if (!shared.some((folder) => isPathWithin(folder, path))) sources.set(path, real);
  return [...sources].map(([target, source]) => ({ source, target }));
}

async function findRoots(user: User): Promise<{ roots: AllowedFolder[]; present: AllowedFolder[] }> {
  const found = await Promise.all(user.roots.map(findRoot));
  await Promise.all(found.map((root) => refuseOwnLinks(user, root)));
  return { roots: found.map(({ path, real }) => ({ path, real })), present: found.filter((root) => root.present) };
}

export async function allRootMounts(user: User): Promise<SharedRoots> {
  const { roots, present } = await findRoots(user);
  return { roots, folders: await foldersToShare(user, present) };
}

/** Gives a step the roots that it needs to reach `path`. A path that is plainly outside them is refused at once. */
export async function rootMountsForPath(user: User, path: string): Promise<SharedRoots> {
  if (user.roots.length === 0) {
    const sentence = `${user.name} has no repos_root, so repo_path cannot be a path on the host; use \`agentbox login\` or --upload to send your commits, or give repo_url.`;
    throw new AgentboxError("repository_refused", sentence);
  }
  const { roots, present } = await findRoots(user);
  const real = toRealRootPath(roots, resolve(path));
  const subject = `The path ${JSON.stringify(path)}`;
  if (path.includes("\0")) throw new AgentboxError("repository_refused", `${subject} holds a NUL; check repo_path.`);
  if (!isInAllowedRoots(roots, real))
    throw new AgentboxError("repository_refused", outsideRootsMessage(subject, roots));
  if (!present.some((root) => isPathWithin(root.real, real))) {
    throw new AgentboxError("repository_refused", `${subject} does not exist, nor does its repos_root; check both.`);
  }
  return { roots, folders: await foldersToShare(user, present) };
}

/** The first of the `marked` roots that a path is inside of or contains, with or without following links. */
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
