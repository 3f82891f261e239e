import { existsSync, readFileSync } from "node:fs";
import { homedir } from "node:os";
import { dirname, join } from "node:path";
import { type Environment, xdgFolder } from "../../config/locate.js";
import { reposRootSchema } from "../../config/repos-roots.js";

export const ANTHROPIC_KEY_VARIABLE = "ANTHROPIC_API_KEY";

/** What a first config is made from. */
export interface HostDefaults {
  dataDir: string;
  reposRoot: string[];
  owner: { uid: number; gid: number };
  hasKey: boolean;
  viaSudo: boolean;
}

function homeOf(uid: number): string | undefined {
  const entries = existsSync("/etc/passwd") ? readFileSync("/etc/passwd", "utf8").split("\n") : [];
  return entries.map((line) => line.split(":")).find((fields) => fields[2] === String(uid))?.[5];
}

function enclosingRepository(folder: string): string | undefined {
  if (existsSync(join(folder, ".git"))) return folder;
  return dirname(folder) === folder ? undefined : enclosingRepository(dirname(folder));
}

/** The folder of the current repository's siblings, else home. A home that is a repository does not open /home. */
function proposeReposRoot(folder: string, home: string): string {
  const repository = enclosingRepository(folder);
  const nearby = repository && repository !== home ? [dirname(repository), repository] : [];
  return nearby.find((path) => reposRootSchema.safeParse(path).success) ?? home;
}

/** Under sudo the repositories are those of the person who typed it, not root's. */
export function detectHostDefaults(env: Environment, folder: string, self: HostDefaults["owner"]): HostDefaults {
  const viaSudo = self.uid === 0 && /^[1-9]\d*$/.test(env.SUDO_UID ?? "") && /^\d+$/.test(env.SUDO_GID ?? "");
  const owner = viaSudo ? { uid: Number(env.SUDO_UID), gid: Number(env.SUDO_GID) } : self;
  const home = (viaSudo && homeOf(owner.uid)) || env.HOME || homedir();
  const roots = env.AGENTBOX_REPOS_ROOT?.split(":").filter(Boolean) ?? [];
  return {
    dataDir: env.AGENTBOX_DATA || xdgFolder("data", env),
    reposRoot: roots.length > 0 ? roots : [proposeReposRoot(folder, home)],
    owner,
    hasKey: Boolean(env[ANTHROPIC_KEY_VARIABLE]?.trim()),
    viaSudo,
  };
}
