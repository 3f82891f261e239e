import type { Contribution } from "../../contract/internal/merge-api.js";
import { latin1ToUtf8 } from "../fs-and-paths.js";
import type { Git } from "../git/git-runner.js";
import { copyObjects, listMissingObjects } from "../repository/deliver-branch.js";
import { openRepositoryForWriting, recheckRepository } from "../repository/open-repository.js";
import { openForTrialMerge } from "../repository/trial-merge.js";
import { StepError } from "../step-error.js";
import type { RepositoryWriteRequest } from "../step-types.js";

/** Merges are made in `git`, which reads the repository's objects but has none of its config. */
export interface ScratchRepository {
  git: Git;
  reader: Git;
  writer: Git;
  /** By commit. One that the repository lacks has none. */
  trees: Map<string, string>;
}

export function missingHistoryError(): StepError {
  const sentence = "The repository no longer has the commits or files to merge; fetch them and try again.";
  return new StepError("repository", sentence);
}

export async function readCommitTreeIds(git: Git, commits: string[]): Promise<Map<string, string>> {
  const names = commits.map((commit) => `${commit}^{tree}`);
  const found = await git.lines(["cat-file", "--batch-check=%(objectname)", "--buffer"], names);
  return new Map(
    commits.flatMap((commit, n) => (/^[0-9a-f]+$/.test(found[n] ?? "") ? [[commit, found[n] ?? ""]] : [])),
  );
}

export async function openScratchRepository(
  request: RepositoryWriteRequest & { onto: string },
  contributions: Contribution[],
  tmp: string,
): Promise<ScratchRepository> {
  const git = openForTrialMerge(recheckRepository(request), request.onto, tmp).with({ timeoutMs: undefined });
  const trees = await readCommitTreeIds(git, [request.onto, ...contributions.flatMap(({ base, tip }) => [base, tip])]);
  if (!trees.has(request.onto)) throw missingHistoryError();
  return { git, trees, ...openRepositoryForWriting(request, tmp) };
}

/** A repeat gives the same id. */
export function commitTree(
  git: Git,
  tree: string,
  parents: string[],
  { message, author, date }: Pick<Contribution, "message" | "author"> & { date: number },
): Promise<string> {
  const when = `@${Math.max(0, date)} +0000`;
  // Git refuses a name that has nothing but punctuation.
  const by = author && /[\p{L}\p{N}]/u.test(author.name) ? author : undefined;
  const env = { GIT_AUTHOR_DATE: when, GIT_COMMITTER_DATE: when };
  const asAuthor = git.with({ env: by ? { ...env, GIT_AUTHOR_NAME: by.name, GIT_AUTHOR_EMAIL: by.email } : env });
  const args = ["commit-tree", ...[...new Set(parents)].flatMap((parent) => ["-p", parent]), tree];
  return asAuthor.text(args, Buffer.from(`${message.replaceAll("\0", "").trimEnd()}\n`));
}

/** Adds what `commit` has beyond the `known` commits to the repository's objects. */
export async function copyCommitToRepository(
  { git, reader, writer }: ScratchRepository,
  commit: string,
  known: string[],
): Promise<void> {
  const missing = await listMissingObjects(git, reader, [commit, ...known.map((id) => `^${id}`)]);
  await copyObjects(git, writer, missing);
}

export function toTruncatedUtf8(bytes: string, maxChars: number): string {
  return latin1ToUtf8(bytes).slice(0, maxChars);
}
