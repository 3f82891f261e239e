import { execFileSync } from "node:child_process";
import { createHash } from "node:crypto";
import { lstatSync, mkdirSync, readdirSync, readFileSync, readlinkSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";

export type Files = Record<string, string | Buffer>;

/** No config of the host's, and a fixed author. */
const GIT_ENV = {
  PATH: process.env.PATH,
  LC_ALL: "C",
  GIT_CONFIG_GLOBAL: "/dev/null",
  GIT_CONFIG_NOSYSTEM: "1",
  GIT_OPTIONAL_LOCKS: "0",
  GIT_AUTHOR_NAME: "Test",
  GIT_AUTHOR_EMAIL: "test@example.com",
  GIT_COMMITTER_NAME: "Test",
  GIT_COMMITTER_EMAIL: "test@example.com",
};

/** Runs git in `dir`, whoever owns it, and gives its output without the last newline. Throws if it fails. */
export function git(dir: string, ...args: string[]): string {
  const settings = [
    "safe.directory=*",
    "init.defaultBranch=main",
    "protocol.file.allow=always",
    "gc.auto=0",
    "maintenance.auto=false",
  ];
  // Git trusts safe.directory only from a file on some releases, so root also passes for the folder's owner.
  const env = { ...GIT_ENV, SUDO_UID: String(lstatSync(dir).uid) };
  const argv = [...settings.flatMap((setting) => ["-c", setting]), ...args];
  return execFileSync("git", argv, { cwd: dir, env, encoding: "utf8", stdio: "pipe" }).replace(/\n$/, "");
}

export const sh = (cwd: string, script: string) =>
  execFileSync("bash", ["-ec", script], { cwd, env: GIT_ENV, stdio: "pipe" });

export function writeFiles(dir: string, files: Files): void {
  for (const [path, content] of Object.entries(files)) {
    mkdirSync(dirname(join(dir, path)), { recursive: true });
    writeFileSync(join(dir, path), content);
  }
}

function commitAll(dir: string, files: Files, message: string): void {
  writeFiles(dir, files);
  git(dir, "add", "--all", "--force");
  git(dir, "commit", "--quiet", "--allow-empty", "--message", message);
}

/** Writes the files, commits everything (ignored files too) and gives the commit's id. */
export function commitFiles(dir: string, files: Files, message = "Change files"): string {
  commitAll(dir, files, message);
  return git(dir, "rev-parse", "HEAD");
}

/** Makes a repository with one commit on `main`, and gives `dir`. */
export function makeRepo(dir: string, files: Files = { "README.md": "hello\n" }, ...initFlags: string[]): string {
  mkdirSync(dir, { recursive: true });
  git(dir, "init", "--quiet", "--template=", ...initFlags);
  commitAll(dir, files, "First commit");
  return dir;
}

/** Adds many commits to `main` at once. Each changes only `counter`. */
export function addHistory(dir: string, count: number): void {
  const commit = (n: number) =>
    `commit refs/heads/main\ncommitter T <t@example.com> ${2e9 + n} +0000\ndata <<E\nStep ${n}\nE\n${n ? "" : "from refs/heads/main^0\n"}M 644 inline counter\ndata <<E\n${n}\nE\n`;
  const input = Array.from({ length: count }, (_, n) => commit(n)).join("");
  execFileSync("git", ["fast-import", "--quiet"], { cwd: dir, env: GIT_ENV, input });
  git(dir, "reset", "--quiet", "--hard");
}

/** Gives a tree to another user. Needs root. */
export function chownTree(dir: string, uid: number, gid = uid): void {
  execFileSync("chown", ["-hR", `${uid}:${gid}`, dir]);
}

function walk(dir: string, prefix = ""): string[] {
  return readdirSync(join(dir, prefix), { withFileTypes: true }).flatMap((entry) => {
    const path = join(prefix, entry.name);
    return entry.isDirectory() ? [path, ...walk(dir, path)] : [path];
  });
}

/** Every `uid:gid` that owns something under `dir`. */
export function ownersOf(dir: string): string[] {
  const stats = ["", ...walk(dir)].map((path) => lstatSync(join(dir, path)));
  return [...new Set(stats.map(({ uid, gid }) => `${uid}:${gid}`))].sort();
}

const DELIVERED = /^\.git\/(objects\/|(logs\/)?refs\/heads\/agent($|[/-]))/;

/**
 * The content, mode, owner and time of everything in a checkout and its `.git`, but for what a delivery adds:
 * objects and agent branches. Of those it holds only the owners.
 */
export function fingerprint(dir: string): Record<string, string> {
  const entries = walk(dir)
    .filter((path) => !DELIVERED.test(path))
    .map((path) => {
      const file = join(dir, path);
      const stats = lstatSync(file);
      const head = `${stats.mode.toString(8)} ${stats.uid}:${stats.gid}`;
      if (stats.isSymbolicLink()) return [path, `${head} ${readlinkSync(file)}`];
      if (!stats.isFile()) return [path, head];
      return [path, `${head} ${stats.mtimeMs} ${createHash("sha1").update(readFileSync(file)).digest("hex")}`];
    });
  return { ...Object.fromEntries(entries), "(owners)": ownersOf(dir).join(" ") };
}
