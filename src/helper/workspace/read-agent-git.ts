import { linkSync, lstatSync, mkdirSync, readdirSync, readFileSync } from "node:fs";
import { dirname } from "node:path";
import type { ExtraBranch } from "../../contract/public/results.js";
import { addOwnerPermissions, type BytePath, joinBytePath, lstatIfPresent } from "../fs-and-paths.js";

// An agent's `.git` can hold anything, so git is never pointed at it. This takes only regular files with known names.

const MAX_ENTRIES = 200_000;
const MAX_NAME_BYTES = 1200;
const MAX_TEXT_BYTES = 32 << 20;
const OBJECT_FILE = /^objects\/([0-9a-f]{2}\/[0-9a-f]{38,62}|pack\/[\w-]+\.(pack|idx))$/;
const ID = "[0-9a-f]{40}(?:[0-9a-f]{24})?";
const ID_AT_START = new RegExp(`^${ID}`);
// Names are bytes, and `\s` would take the last byte of a letter such as "à" for a space.
const PACKED_REF = new RegExp(`^(${ID}) (refs/.+)$`, "gm");
const STASH_ENTRY = new RegExp(`^${ID} (${ID}) `, "gm");
/** Other entries of a reflog are of commits that the agent amended, rebased or reset, and so gave up. */
const LEFT_DETACHED = new RegExp(`\\tcheckout: moving from (${ID}) to `, "g");

/** A place where the agent may have left work. `name` is untrusted. */
export interface AgentTipCommit {
  id: string;
  source: ExtraBranch["source"];
  name: BytePath;
}

export interface AgentGitContents {
  /** What the workspace has checked out. */
  head: string | undefined;
  tips: AgentTipCommit[];
  objectFiles: BytePath[];
  /** Whether a limit kept some of it from being read. */
  truncated: boolean;
}

function listRegularFiles(dir: string): { files: BytePath[]; truncated: boolean } {
  const files: BytePath[] = [];
  const folders: BytePath[] = lstatIfPresent(dir)?.isDirectory() ? [""] : [];
  for (const folder of folders) {
    addOwnerPermissions(joinBytePath(dir, folder), 0o700);
    for (const entry of readdirSync(joinBytePath(dir, folder), { encoding: "buffer", withFileTypes: true })) {
      const path = folder + entry.name.toString("latin1");
      if (files.length + folders.length > MAX_ENTRIES) return { files, truncated: true };
      if (entry.isFile()) files.push(path);
      else if (entry.isDirectory() && path.length < MAX_NAME_BYTES) folders.push(`${path}/`);
    }
  }
  return { files, truncated: false };
}

/** Reads the ids in an agent's refs and reflogs. Undefined if it wrote no object, and so made no commit. */
export function readAgentGit(dir: string): AgentGitContents | undefined {
  const { files, truncated } = listRegularFiles(dir);
  const objectFiles = files.filter((path) => OBJECT_FILE.test(path));
  if (objectFiles.length === 0 && !truncated) return undefined;
  const present = new Set(files);
  let bytesLeft = MAX_TEXT_BYTES;
  let skipped = false;
  const read = (path: BytePath): string => {
    if (!present.has(path)) return "";
    const file = joinBytePath(dir, path);
    const { size } = lstatSync(file);
    skipped ||= size > bytesLeft;
    if (size > bytesLeft) return "";
    bytesLeft -= size;
    addOwnerPermissions(file, 0o400);
    return readFileSync(file, "latin1");
  };
  const idsIn = (path: BytePath, pattern: RegExp): string[] =>
    [...read(path).matchAll(pattern)].map(([, id = ""]) => id);

  const refs = new Map([...read("packed-refs").matchAll(PACKED_REF)].map(([, id = "", name = ""]) => [name, id]));
  for (const path of files.filter((each) => each.startsWith("refs/"))) {
    const id = ID_AT_START.exec(read(path))?.[0];
    if (id) refs.set(path, id);
  }
  const readHead = (path: BytePath): string | undefined => {
    const text = read(path).split("\n", 1)[0] ?? "";
    return text.startsWith("ref: ") ? refs.get(text.slice("ref: ".length)) : ID_AT_START.exec(text)?.[0];
  };
  const under = (prefix: string, source: AgentTipCommit["source"]): AgentTipCommit[] =>
    [...refs].filter(([name]) => name.startsWith(prefix)).map(([name, id]) => ({ id, source, name }));
  const detached = [
    ...files.filter((path) => /^worktrees\/[^/]+\/HEAD$/.test(path)).flatMap((path) => readHead(path) ?? []),
    ...files
      .filter((path) => /^(worktrees\/[^/]+\/)?logs\/HEAD$/.test(path))
      .flatMap((log) => idsIn(log, LEFT_DETACHED)),
  ];
  const tips: AgentTipCommit[] = [
    ...under("refs/heads/", "branch"),
    ...under("refs/stash", "stash"),
    ...idsIn("logs/refs/stash", STASH_ENTRY).map((id): AgentTipCommit => ({ id, source: "stash", name: "refs/stash" })),
    ...under("refs/tags/", "tag"),
    ...detached.map((id): AgentTipCommit => ({ id, source: "detached_head", name: "a detached HEAD" })),
  ];
  return { head: readHead("HEAD"), tips, objectFiles, truncated: truncated || skipped };
}

/** Gives a git dir of our own the agent's objects, without its alternates, commit graphs or other indexes. */
export function linkAgentObjects(from: string, { objectFiles }: AgentGitContents, gitDir: string): void {
  for (const path of objectFiles) {
    addOwnerPermissions(joinBytePath(from, path), 0o400);
    mkdirSync(dirname(`${gitDir}/${path}`), { recursive: true });
    linkSync(joinBytePath(from, path), joinBytePath(gitDir, path));
  }
}
