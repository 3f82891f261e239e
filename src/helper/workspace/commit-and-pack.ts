import type { Git } from "../git/git-runner.js";
import { listReachableObjects, packObjectsInto } from "../git/plumbing-commands.js";
import type { StepRequest } from "../step-types.js";

type CommitRequest = Pick<StepRequest<"collect">, "store" | "parent" | "merge_parents" | "message" | "date">;

/** Commits a tree into the object store. A repeat gives the same id. */
export async function commitAndPack(git: Git, tree: string, request: CommitRequest): Promise<string> {
  const { store } = request;
  const parents = [...new Set(request.merge_parents ?? [request.parent])];
  const date = `@${Math.max(0, request.date)} +0000`;
  const dated = git.with({ env: { GIT_AUTHOR_DATE: date, GIT_COMMITTER_DATE: date } });
  const message = Buffer.from(`${request.message.replaceAll("\0", "").trimEnd()}\n`);
  const commit = await dated.text(["commit-tree", ...parents.flatMap((parent) => ["-p", parent]), tree], message);
  const added = await listReachableObjects(git, [commit, ...parents.map((parent) => `^${parent}`)]);
  await packObjectsInto(store.results, git, added.present);
  return commit;
}
