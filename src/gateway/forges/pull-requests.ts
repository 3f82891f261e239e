import { hasCode } from "../../contract/errors.js";
import type { ForgeApi, ForgePullRequest } from "../../contract/internal/forge-api.js";
import type { ResponseOf } from "../../contract/public/operation-types.js";
import type { Forge, NewPullRequest } from "./forge-interface.js";

export type PutPullRequestResult = ResponseOf<ForgeApi["put_pull_request"]>;

/** The branch's open pull request, or else its latest. Of several open ones, the first was the task's. */
export async function findPullRequest(
  forge: Forge,
  branch: string,
  base = forge.defaultBranch,
): Promise<ForgePullRequest | undefined> {
  const all = (await forge.pullRequestsOf(branch, base)).sort((a, b) => a.number - b.number);
  const open = all.filter(({ state }) => state === "open");
  return open.find((each) => each.base === base) ?? open[0] ?? all.at(-1);
}

/** It asks the forge every time and remembers nothing, so a repeat after a crash or a lost answer finds the first one. */
export async function openOrUpdatePullRequest(forge: Forge, request: NewPullRequest): Promise<PutPullRequestResult> {
  const find = (): Promise<ForgePullRequest | undefined> => findPullRequest(forge, request.branch, request.base);
  let found = await find();
  if (!found) {
    try {
      return { action: "opened", pull_request: await forge.openPullRequest(request) };
    } catch (error) {
      // An earlier request may have gone through in the meantime, and both forges refuse a second open one.
      if (hasCode(error, "forge_refused")) found = await find();
      if (!found) throw error;
    }
  }
  if (found.state !== "open") return { action: "none", pull_request: found };
  return { action: "updated", pull_request: await forge.setPullRequestBody(found.number, request.body) };
}
