import { resolve } from "node:path";
import { setImmediate as nextTurn } from "node:timers/promises";
import { AgentboxError, toAgentboxError } from "../../contract/errors.js";
import { type BatchRequest, type BatchTask, taskRefusal, withDefaults } from "../../contract/public/batch.js";
import { delegateRequestSchema, type StartRequest } from "../../contract/public/requests.js";
import { parseRequest } from "../../contract/validate.js";
import type { Invocation } from "../store/records.js";
import type { Call } from "./call.js";
import { digestOf, findByKey, once, startedBefore } from "./idempotency.js";
import { refuse } from "./refuse.js";
import { type BeginTask, planTask } from "./start.js";

/** A task of a batch, by its conversation's latest invocation. */
export interface Member {
  invocation: Invocation;
  startedNow: boolean;
}

type Keyed = StartRequest & { idempotency_key: string };
type Plan = { earlier: Invocation } | { request: Keyed; begin: BeginTask };

const LOOK_UPS = new Set(["resolve_repo", "check_agent", "check_python_env", "find_local_only"]);

/** Node accepts one connection in each turn of its event loop, and an idle turn costs microseconds. */
const TURNS_FOR_OTHERS = 32;

/** Each start waits for the disk, and a hundred in a row would keep every other call waiting. */
async function letOthersIn(): Promise<void> {
  for (let turn = 0; turn < TURNS_FOR_OTHERS; turn++) await nextTurn();
}

/** Asks the launcher each question once, which also starts all tasks of a repository on the same commit. */
function withSharedLookUps(call: Call): Call {
  const answers = new Map<string, unknown>();
  const ask = call.launcher as (name: string, ...rest: unknown[]) => unknown;
  const launcher = (name: string, ...rest: unknown[]): unknown => {
    if (!LOOK_UPS.has(name)) return ask(name, ...rest);
    const question = JSON.stringify([name, rest[0]]);
    if (!answers.has(question)) answers.set(question, ask(name, ...rest));
    return answers.get(question);
  };
  return { ...call, launcher: launcher as Call["launcher"] };
}

/** A batch is the same from whichever folder of the repository it is run. */
async function topFolderOf({ launcher, store, user }: Call, path: string): Promise<string> {
  const [known] = store.invocations.select("user = ? AND work_tree = ? LIMIT 1", user, resolve(path));
  return (known ?? (await launcher("resolve_repo", { user, path, ref: "HEAD" }))).repository.work_tree;
}

/** Gives a task its key. `seen` counts the keys and contents so far, so that two equal tasks are two. */
async function keyed(call: Call, batch: BatchRequest, own: BatchTask, seen: Map<string, number>): Promise<Keyed> {
  const { task, agent = "claude", ...options } = parseRequest(delegateRequestSchema, withDefaults(batch, own));
  const request = { ...options, agent, prompt: task };
  const count = (name: string): number => seen.set(name, (seen.get(name) ?? 0) + 1).get(name) as number;
  if (own.idempotency_key !== undefined) {
    if (count(`key ${own.idempotency_key}`) > 1)
      refuse("idempotency_key is also an earlier task's; give each its own.");
    return { ...request, idempotency_key: own.idempotency_key };
  }
  request.repo_path = await topFolderOf(call, request.repo_path);
  const content = digestOf(request);
  return { ...request, idempotency_key: `batch:${digestOf([batch.idempotency_key, content, count(content)])}` };
}

function latestOf({ store }: Call, { handle }: Invocation): Invocation {
  return store.invocations.get(store.conversations.get(handle).latestInvocation);
}

/** Each retry of a task has a key of its own, and the last one stands for the task. */
async function plan(call: Call, first: Keyed, retryFailed: boolean): Promise<Plan> {
  let [request, earlier] = [first, undefined as Invocation | undefined];
  for (let found = startedBefore(call, first); found; found = findByKey(call, request.idempotency_key)) {
    earlier = latestOf(call, found);
    request = { ...first, idempotency_key: `retry:${found.id}` };
  }
  if (earlier && !(retryFailed && ["failed", "cancelled"].includes(earlier.state))) return { earlier };
  return { request, begin: await planTask(call, request) };
}

function naming(index: number, { label }: BatchTask, thrown: unknown, more = ""): unknown {
  const { code, message } = toAgentboxError(thrown);
  if (code === "internal") return thrown;
  return new AgentboxError(code, taskRefusal(index, label, `${message}${more}`), { cause: thrown });
}

async function start(call: Call, planned: Plan): Promise<Member> {
  if ("earlier" in planned) return { invocation: planned.earlier, startedNow: false };
  let startedNow = false;
  const invocation = await once(call, planned.request, (idempotency) => {
    startedNow = true;
    return planned.begin(idempotency);
  });
  const { handle, id } = invocation;
  if (startedNow) call.progress({ handle, invocation_id: id, phase: "queued", message: "Accepted." });
  return { invocation, startedNow };
}

/** Checks every task that is missing, and only then starts them. */
export async function startBatch(given: Call, batch: BatchRequest): Promise<Member[]> {
  const call = withSharedLookUps(given);
  const seen = new Map<string, number>();
  const plans: Plan[] = [];
  for (const [index, task] of batch.tasks.entries()) {
    await nextTurn();
    try {
      plans.push(await plan(call, await keyed(call, batch, task, seen), batch.retry_failed ?? false));
    } catch (error) {
      throw naming(index, task, error);
    }
  }
  const members: Member[] = [];
  for (const [index, task] of batch.tasks.entries()) {
    await letOthersIn();
    try {
      members.push(await start(call, plans[index] as Plan));
    } catch (error) {
      throw naming(index, task, error, index > 0 ? " The tasks before it have started; a repeat starts the rest." : "");
    }
  }
  return members;
}
