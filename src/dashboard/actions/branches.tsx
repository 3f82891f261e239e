import type { VNode } from "preact";
import { isBatchId } from "../../contract/batch-id.js";
import type { ReviewItem } from "../../contract/public/dashboard-api.js";
import type { DashboardApi } from "../data/api.js";
import { useCaller } from "../data/caller.js";
import { goTo, linkToTaskOrBatch } from "../data/route.js";
import { ActionButton, type FormValues } from "./action-dialog.js";
import { SwitchField, TextField } from "./fields.js";

type Place = Pick<ReviewItem, "repo" | "source">;

/** An upload's mirror is found by its tasks. */
function repositoryFields({ repo, source }: Place): { repo_path?: string; repo_url?: string } {
  return source === "upload" ? {} : source === "url" ? { repo_url: repo } : { repo_path: repo };
}

export function IntegrateButton({ ids, place, label }: { ids: string[]; place?: Place; label: string }): VNode {
  const integrate = async (api: DashboardApi, { checks, pull_request }: FormValues): Promise<void> => {
    const request = { branches: ids, checks, pull_request: pull_request ? true : undefined, wait: "0" };
    goTo(linkToTaskOrBatch((await api("integrate_branches", request)).batch_id as string));
  };
  return (
    <ActionButton
      label={label}
      title="Integrate onto HEAD"
      confirm="Integrate"
      disabled={ids.length === 0}
      act={integrate}
    >
      <p>
        The work is merged into one new branch, which is then checked. What conflicts or breaks the checks goes back to
        its agent if it has a repair left, and is otherwise left out. Your own branches do not change.
      </p>
      <TextField name="checks" label="Checks" hint="Each task's own" suggestions={["auto"]} />
      {place?.source === "url" && <SwitchField name="pull_request" label="Open a pull request" />}
    </ActionButton>
  );
}

function OpenPullRequest({ item: { id, group, integrate_options } }: { item: ReviewItem }): VNode {
  const open = async (api: DashboardApi): Promise<void> => {
    if (isBatchId(id)) {
      const request = { ...integrate_options, branches: [id], pull_request: true, wait: "0" };
      const { batch_id } = await api("integrate_branches", request);
      return goTo(linkToTaskOrBatch(batch_id as string));
    }
    const { publish } = await api("deliver_task", {
      handle: id,
      pull_request: true,
      publish_failed: group === "failed" || undefined,
    });
    if (publish?.status !== "published") throw new Error(publish?.message ?? "Nothing was published.");
  };
  return (
    <ActionButton label="Open a pull request" title="Open a pull request?" confirm="Push and open it" act={open}>
      {isBatchId(id) && <p>Its tasks are first integrated onto the remote's branch as it is now.</p>}
      {group === "failed" && <p class="warning">This work has failed, and the pull request will say so.</p>}
      <p>The branch is pushed, which may start the forge's CI on the agent's code.</p>
    </ActionButton>
  );
}

function CleanUp({ item }: { item: ReviewItem }): VNode {
  const { id, branch, extra_branches } = item;
  const losesWork = branch !== undefined && !branch.merged && !branch.gone;
  const cleanUp = (api: DashboardApi, { force }: FormValues): Promise<unknown> => {
    const named = isBatchId(id) ? { branch: branch?.branch, ...repositoryFields(item) } : { handle: id };
    return api("cleanup_delegation", { ...named, force: force ? true : undefined });
  };
  return (
    <ActionButton
      label="Clean up"
      title="Clean up?"
      confirm="Clean up"
      tone={losesWork ? "danger" : undefined}
      act={cleanUp}
    >
      <p>
        {branch && !branch.gone && `${branch.branch} is deleted. `}
        {isBatchId(id)
          ? "Its tasks keep their own branches."
          : "The task's scratch files are removed, so it takes no more follow-ups."}
        {item.source === "upload" && " A branch that you have fetched stays in your checkout."}
      </p>
      {extra_branches && (
        <p class="warning">
          The agent left more work on {extra_branches.join(" and ")}. That is deleted too, if it is merged or you
          discard it.
        </p>
      )}
      {(item.group !== "merged" || extra_branches) && (
        <SwitchField name="force" label="Discard work that is not merged" />
      )}
    </ActionButton>
  );
}

/** What can be done with work that has ended. An admin may act on others' tasks, but only its user on an integrated branch. */
export function BranchActions({ item }: { item: ReviewItem }): VNode | null {
  const { id, user, group, source, branch, pull_request, cleaned_up } = item;
  const isOwn = useCaller().user === user;
  if (group === "running" || (isBatchId(id) && !isOwn)) return null;
  const isOpen = branch && !branch.merged && ["ready", "look", "failed"].includes(group);
  const canClean = isBatchId(id) ? branch && !branch.gone && source !== "upload" : !cleaned_up;
  return (
    <>
      {isOpen && source === "url" && !pull_request && <OpenPullRequest item={item} />}
      {canClean && <CleanUp item={item} />}
    </>
  );
}
