import type { DataDirLayout } from "../../config/data-dir-layout.js";
import { AgentboxError } from "../../contract/errors.js";
import type { ResolvedRepository } from "../../contract/internal/launcher-api.js";
import type { Contribution } from "../../contract/internal/merge-api.js";
import { KIB } from "../../util/units.js";
import type { LauncherClient } from "../rpc-clients.js";
import { readTextSlice } from "../run-files/read-slice.js";
import { findLatestAcceptedBase } from "../store/new-base-follow-ups.js";
import type { Invocation } from "../store/records.js";
import type { Store } from "../store/store.js";
import { commitDescription, taskCommitMessage } from "./commit-message.js";

/** More of a task than its commit message can hold. */
const PROMPT_BYTES = 8 * KIB;

interface TaskFiles {
  store: Store;
  layout: DataDirLayout;
}

/** A task's work as it was last delivered, without what it started from. Undefined if it has delivered nothing. */
export function deliveredContribution({ store, layout }: TaskFiles, handle: string): Contribution | undefined {
  const conversation = store.conversations.get(handle);
  if (conversation.tip === undefined) return undefined;
  const all = store.invocationsOf(handle);
  const upToTip = all.slice(0, all.findLastIndex(({ delivered }) => delivered?.commit === conversation.tip) + 1);
  const first = all[0] as Invocation;
  const readPrompt = (): string =>
    readTextSlice(layout.invocationFile(first.id, "prompt"), { offset: 0, maxBytes: PROMPT_BYTES }).text;
  const { mirror } = first.repository;
  const description =
    first.description ?? commitDescription(readPrompt(), mirror?.source === "url" ? mirror.name : undefined);
  const base = findLatestAcceptedBase(upToTip) ?? conversation.base;
  return { base, tip: conversation.tip, message: taskCommitMessage(description, handle) };
}

/** A task, with the commit that an uploading client has moved its branch to, if any. Or any revision of the repository. */
export type ContributionSource = { handle: string; localTip?: string | undefined } | { ref: string };

/**
 * What each source would add to `onto` now, in one step. A task's includes what the user has committed on its branch, and
 * is undefined if it has no work. A revision's is all since its merge base with `onto`, with its own messages and author.
 * Fails as `repository_refused` for a revision that is missing or shares no history with `onto`.
 */
export async function readContributions(
  deps: TaskFiles & { launcher: LauncherClient },
  place: { user: string; repository: ResolvedRepository; onto: string },
  sources: ContributionSource[],
  signal?: AbortSignal,
): Promise<(Contribution | undefined)[]> {
  const asked = sources.flatMap((source, index): { index: number; ref: string; delivered?: Contribution }[] => {
    if ("ref" in source) return [{ index, ref: source.ref }];
    const delivered = deliveredContribution(deps, source.handle);
    const ref = source.localTip ?? `refs/heads/${deps.store.conversations.get(source.handle).branch}`;
    return delivered ? [{ index, ref, delivered }] : [];
  });
  const contributions: (Contribution | undefined)[] = sources.map(() => undefined);
  if (asked.length === 0) return contributions;
  const branches = asked.map(({ ref, delivered }) => ({
    ref,
    known: delivered && { base: delivered.base, tip: delivered.tip },
  }));
  const { user, repository, onto } = place;
  const answer = await deps.launcher("read_branches", { user, repository, onto, branches }, signal);
  for (const [n, { index, ref, delivered }] of asked.entries()) {
    const found = answer.branches[n] ?? { problem: "missing" };
    if (!("problem" in found)) contributions[index] = delivered ? { ...found, message: delivered.message } : found;
    // A task's branch that now holds something else altogether is not the task's work.
    else if (delivered) contributions[index] = delivered;
    else throw refusal(ref, found.problem);
  }
  return contributions;
}

function refusal(ref: string, problem: "missing" | "unrelated"): AgentboxError {
  const name = JSON.stringify(ref);
  const sentence =
    problem === "missing"
      ? `The repository has no branch or commit named ${name}; check the name.`
      : `${name} shares no history with the commit to merge onto; if this is a shallow clone, fetch more of it.`;
  return new AgentboxError("repository_refused", sentence);
}
