import { type Failure, type FailureKind, isFailureKind, toAgentboxError } from "../../contract/errors.js";
import type { Warning } from "../../contract/public/results.js";
import type { ServiceContext } from "../../service/start-service.js";
import type { ModelLoader } from "../model-servers/model-loader.js";
import type { OutageWatcher } from "../model-servers/outage-watcher.js";
import type { SetupDeduplicator } from "../projects/setup-deduplicator.js";
import type { RemoteOperations } from "../remotes/remote-operations.js";
import type { GatewayClient, LauncherClient } from "../rpc-clients.js";
import type { Scheduler } from "../scheduler/scheduler.js";
import type { FairSemaphore } from "../scheduler/slot-queue.js";
import type { Run, RunPhase } from "../store/records.js";
import type { Store } from "../store/store.js";
import type { TaskEvents } from "../task-events.js";
import type { MonitorPollTimers } from "./monitor-poll-timer.js";
import type { SpaceReclaimer } from "./space-reclaimer.js";

/** Enough to read and change one invocation's records. */
export interface TaskStoreAccess {
  /** The invocation's id. */
  id: string;
  store: Store;
}

/** What the phases need in order to take one invocation to its end. */
export interface TaskContext extends TaskStoreAccess, ServiceContext {
  events: TaskEvents;
  launcher: LauncherClient;
  gateway: GatewayClient;
  remotes: RemoteOperations;
  scheduler: Scheduler;
  modelLoader: ModelLoader;
  outages: OutageWatcher;
  setups: SetupDeduplicator;
  disk: SpaceReclaimer;
  paces: MonitorPollTimers;
  /** Limits how many queued tasks copy their base commit at once. */
  copySlots: FairSemaphore;
  /** Waits for the tasks that this one needs, and gives it their merged work as its base, or else ends its runs. */
  startAfterNeeds(task: TaskContext): Promise<void>;
  /** Whether an earlier server process accepted the task. That process may have been of another version. */
  recovered: boolean;
  /** Fires when the server stops. The next server resumes the task. */
  shutdown: AbortSignal;
  /** Fires when the invocation or this run of it is cancelled, and when the server stops. */
  interrupt: AbortSignal;
}

/** Turns a step's error into a failure. `kind` is used if the error's code is not a failure kind. */
export function errorToFailure(
  task: Pick<TaskContext, "log" | "shutdown">,
  error: unknown,
  kind: FailureKind,
): Failure {
  task.shutdown.throwIfAborted();
  const { code, message } = toAgentboxError(error);
  if (code === "internal") task.log.error({ err: error }, "a step failed");
  // A reload can remove a task's model before any of its steps.
  if (code === "unknown_model") return { kind: "backend_unavailable", message };
  return { kind: isFailureKind(code) ? code : kind, message };
}

export function updateRun(task: Pick<TaskContext, "id" | "store" | "events">, run: Run, change: Partial<Run>): Run {
  const updated = task.store.runs.update(run.id, change);
  task.events.changed(task.id);
  return updated;
}

export function setRunPhase(task: TaskContext, run: Run, phase: RunPhase, change: Partial<Run> = {}): Run {
  const dropped = (phase === "done" && task.interrupt.aborted && !task.shutdown.aborted) || undefined;
  return updateRun(task, run, { ...change, phase, dropped, enteredAt: { ...run.enteredAt, [phase]: Date.now() } });
}

/** Adds warnings, each once however often its step is repeated. */
export function addWarnings({ store, id }: TaskStoreAccess, added: Warning[]): void {
  const { warnings } = store.invocations.get(id);
  const fresh = added.filter((warning) => !warnings.some(({ message }) => message === warning.message));
  if (fresh.length > 0) store.invocations.update(id, { warnings: [...warnings, ...fresh] });
}

/** The fields that identify the conversation in calls to the launcher. */
export function conversationRef({ store, id }: TaskStoreAccess): { user: string; handle: string } {
  const { user, handle } = store.invocations.get(id);
  return { user, handle };
}

/** The user's HEAD when the conversation began, whose branch names the launcher's cached copy of the repository. */
export function initialHeadCommitAndBranch({
  store,
  id,
}: TaskStoreAccess): { commit: string; branch: string } | undefined {
  const { trusted, headBranch } = store.conversations.get(store.invocations.get(id).handle);
  return trusted && headBranch ? { commit: trusted, branch: headBranch } : undefined;
}
