import { isBatchId } from "../../../contract/batch-id.js";
import { AgentboxError } from "../../../contract/errors.js";
import type { IntegrateRequest } from "../../../contract/public/integrate-api.js";
import type { Conversation } from "../../store/records.js";
import type { Store } from "../../store/store.js";
import { throwInvalidRequest } from "../../tasks/invalid-request.js";
import { parseHandleFromBranch } from "../../tasks/task-handles.js";
import { readTaskStatus } from "../task-status.js";
import { type IntegrationSource, toIntegratedTask } from "./plan-integration.js";

/** One of a request's `branches`. A task that was named by its branch is just a branch in any other repository. */
export interface NamedBranch {
  name: string;
  task?: Conversation | undefined;
  byHandle: boolean;
}

/** A batch stands for those of its tasks that passed, or for what an earlier `integrate` was given. */
function expandBatch(store: Store, user: string, name: string): string[] {
  const id = name.toLowerCase();
  if (!isBatchId(id)) return [name];
  if (store.batches.find(id)?.user !== user)
    throw new AgentboxError("not_found", `No batch has the batch_id ${JSON.stringify(name)}; check the id.`);
  const members = store.batchMembers.get(id).flatMap(({ handle }) => handle ?? []);
  if (members.length === 0) return store.integrations.find(id)?.plan.candidates.map((each) => each.id) ?? [];
  return members.filter((handle) => !["failed", "cancelled", "forgotten"].includes(readTaskStatus(store, handle)));
}

export function resolveNamedBranches(store: Store, user: string, branches: string[]): NamedBranch[] {
  const names = branches.flatMap((name) => expandBatch(store, user, name));
  if (names.length === 0) throwInvalidRequest("No task of that batch has passed, so there is nothing to integrate.");
  return names.map((name) => {
    const branch = name.replace(/^refs\/heads\//, "");
    const found = store.conversations.find(parseHandleFromBranch(branch) ?? name.toLowerCase());
    const isTask = found?.user === user && store.invocations.get(found.latestInvocation).job.type === "agent";
    const byHandle = isTask && found.handle === name.toLowerCase();
    // The branch of a task that was cleaned up may have been made again by hand.
    return {
      name,
      byHandle,
      task: byHandle || (isTask && found.branch === branch && !found.closedAt) ? found : undefined,
    };
  });
}

/** Each source once. A task brings in the tasks that it was built on. */
export function listIntegrationSources(
  store: Store,
  commonDir: string,
  named: NamedBranch[],
  { upload, uploaded_tips: tips = {} }: Pick<IntegrateRequest, "upload" | "uploaded_tips">,
): IntegrationSource[] {
  const sources = new Map<string, IntegrationSource>();
  const tipOf = (name: string): string | undefined => (upload && Object.hasOwn(tips, name) ? tips[name] : undefined);
  const needsOf = (handle: string): string[] => store.taskNeeds.find(handle)?.handles ?? [];
  const taskSource = (handle: string, localTip?: string): IntegrationSource => {
    if (readTaskStatus(store, handle) === "running")
      throw new AgentboxError("wrong_state", `${handle} is still running; wait for it or cancel it, then integrate.`);
    const task = toIntegratedTask(store, handle, store.invocationsOf(handle)[0]?.label);
    const needs = needsOf(handle);
    // Without the records of what it was built on, only its whole branch has that work.
    if (needs.some((need) => !store.conversations.find(need)))
      return { id: handle, task, needs: [], ref: localTip ?? task.branch ?? handle };
    return { id: handle, task, needs, handle, localTip };
  };
  for (const { name, task, byHandle } of named) {
    if (task?.repository.common_dir === commonDir) sources.set(task.handle, taskSource(task.handle, tipOf(name)));
    else if (byHandle)
      throwInvalidRequest(`${name} works in another repository, so it cannot be merged with the rest.`);
    else {
      const branch = name.replace(/^refs\/heads\//, "");
      sources.set(branch, { id: branch, task: { branch }, needs: [], ref: tipOf(name) ?? name });
    }
  }
  for (const { needs } of sources.values()) {
    for (const need of needs) if (!sources.has(need)) sources.set(need, taskSource(need));
  }
  return [...sources.values()];
}
