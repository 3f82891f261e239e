import { mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import type { ObjectStores } from "../step-types.js";
import { asLines, Git } from "./git.js";

/** Files are the blobs' bytes, whatever the repository's attributes say, and every text change shows in a diff. */
export const RAW_ATTRIBUTES = "* -text -eol -ident -filter -working-tree-encoding !diff\n";

export interface GitDirOptions {
  /** Any object id of the repository, which gives away its hash function. */
  like: string;
  shallow?: string[];
  head?: string;
  bare?: boolean;
  config?: string;
}

/** Writes a git dir whose config is ours alone. By hand, since `git init` would cost a process each time. */
export function makeGitDir(gitDir: string, options: GitDirOptions): Git {
  const { like, shallow = [], head = "ref: refs/heads/none", bare = true, config = "" } = options;
  for (const dir of ["objects/info", "objects/pack", "refs/heads", "refs/tags", "info"]) {
    mkdirSync(join(gitDir, dir), { recursive: true });
  }
  const sha256 = like.length === 64;
  const core = `[core]\n\trepositoryformatversion = ${sha256 ? 1 : 0}\n\tbare = ${bare}\n`;
  const extensions = sha256 ? "[extensions]\n\tobjectformat = sha256\n" : "";
  writeFileSync(join(gitDir, "config"), core + extensions + config);
  writeFileSync(join(gitDir, "HEAD"), `${head}\n`);
  if (shallow.length > 0) writeFileSync(join(gitDir, "shallow"), asLines(shallow));
  const git = new Git({ gitDir });
  setAttributes(git, RAW_ATTRIBUTES);
  return git;
}

/** Sets the attributes that outrank every `.gitattributes`. */
export function setAttributes(git: Git, rules: string): void {
  writeFileSync(join(git.place.gitDir, "info/attributes"), rules);
}

/** A new git dir that reads the conversation's store, and keeps what it writes to itself. */
export function openStore(gitDir: string, store: ObjectStores, like: string): Git {
  return makeGitDir(gitDir, { like, shallow: store.shallow }).with({ alternates: store.objects });
}
