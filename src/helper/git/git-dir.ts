import { mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { Git, joinWithNewlines } from "./git-runner.js";

/** Overrides the repository's attributes, so that files keep their exact bytes and every text change shows in a diff. */
export const NO_CONVERSION_ATTRIBUTES = "* -text -eol -ident -filter -working-tree-encoding !diff\n";

interface GitDirOptions {
  /** Any object id of the repository, whose length shows whether it uses SHA-1 or SHA-256. */
  sampleId: string;
  shallow?: string[];
  head?: string;
  bare?: boolean;
  config?: string;
}

/** Makes a git dir that has only our config. It writes the files itself, since `git init` would cost a process. */
export function makeGitDir(gitDir: string, options: GitDirOptions): Git {
  const { sampleId, shallow = [], head = "ref: refs/heads/none", bare = true, config = "" } = options;
  for (const dir of ["objects/info", "objects/pack", "refs/heads", "refs/tags", "info"]) {
    mkdirSync(join(gitDir, dir), { recursive: true });
  }
  const sha256 = sampleId.length === 64;
  const core = `[core]\n\trepositoryformatversion = ${sha256 ? 1 : 0}\n\tbare = ${bare}\n`;
  const extensions = sha256 ? "[extensions]\n\tobjectformat = sha256\n" : "";
  writeFileSync(join(gitDir, "config"), core + extensions + config);
  writeFileSync(join(gitDir, "HEAD"), `${head}\n`);
  if (shallow.length > 0) writeFileSync(join(gitDir, "shallow"), joinWithNewlines(shallow));
  const git = new Git({ gitDir });
  writeGitAttributes(git, NO_CONVERSION_ATTRIBUTES);
  return git;
}

/** These attributes override every `.gitattributes`. */
export function writeGitAttributes(git: Git, rules: string): void {
  writeFileSync(join(git.options.gitDir, "info/attributes"), rules);
}

/** Makes a git dir that reads the conversation's object stores. New objects go into that git dir, not the stores. */
export function openGitOnObjectStores(
  gitDir: string,
  store: { objects: string[]; shallow: string[] },
  sampleId: string,
): Git {
  return makeGitDir(gitDir, { sampleId, shallow: store.shallow }).with({ alternates: store.objects });
}
