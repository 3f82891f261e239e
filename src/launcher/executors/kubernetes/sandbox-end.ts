import type { V1Pod } from "@kubernetes/client-node";
import type { SandboxExit } from "../../../contract/internal/launcher-api.js";
import { parseInitStatus } from "../sandbox/init-process.js";
import { markCheckKilledByService } from "../sandbox/service-failures.js";
import { podServiceContainerName, SANDBOX_CONTAINER } from "./plan-run.js";
import { containerState, describeDisruption, hasEnded, podLostDeadline } from "./pod-status.js";
import type { RunRecord, SandboxLaunchRecord, Termination } from "./run-records.js";

const isOutOfMemory = (pod: V1Pod | undefined, container: string): boolean =>
  containerState(pod, container).terminated?.reason === "OOMKilled";

/** How the sandbox has ended, if it has. `isGone` says that `pod` is the last that was seen of it. */
export function findTermination(
  launch: SandboxLaunchRecord,
  seen: V1Pod | undefined,
  isGone: boolean,
  now: number,
): Termination | undefined {
  const pod = seen?.metadata?.uid === launch.podUid ? seen : undefined;
  const { terminated } = containerState(pod, SANDBOX_CONTAINER);
  const isLost = pod && now >= (podLostDeadline(pod) ?? Number.POSITIVE_INFINITY);
  if (pod && !terminated && !isGone && !isLost && !hasEnded(pod)) return undefined;
  const lost = isLost && !terminated ? `The node ${pod.spec?.nodeName} of the run's pod was lost` : undefined;
  const wasRestarted = pod?.status?.containerStatuses?.some(
    ({ name, restartCount }) => name === SANDBOX_CONTAINER && restartCount > 0,
  );
  // The node's time has whole seconds, so it is used only for an end that was noticed late.
  const reportedAt = terminated?.finishedAt ? new Date(terminated.finishedAt).getTime() + 1000 : now;
  return {
    exitCode: wasRestarted ? undefined : terminated?.exitCode,
    outOfMemory: isOutOfMemory(pod, SANDBOX_CONTAINER),
    at: Math.min(reportedAt, now),
    cause: lost ?? (pod && describeDisruption(pod)),
    wasDeleted: !pod || isGone || pod.metadata?.deletionTimestamp !== undefined,
    outOfMemoryServices: launch.services.filter((_, index) => isOutOfMemory(pod, podServiceContainerName(index))),
  };
}

function describeDeletion(deletedFor: RunRecord["deletedFor"]): string {
  return deletedFor === "helper" ? "The helper container of the run's pod ended" : "The run's pod was deleted";
}

/** `statuses` are the texts of the status files, the sandbox's first. The program can write its own, so see `parseInitStatus`. */
export function judgeSandboxEnd(record: RunRecord, termination: Termination, statuses: string[]): SandboxExit {
  const { launch, deletedFor, startedAt = termination.at } = record;
  const status = parseInitStatus(statuses[0] ?? "", termination.exitCode ?? 1);
  const isOwnEnd = status && status.ended !== "stopped";
  const end: SandboxExit = {
    ended: deletedFor === "deadline" && !isOwnEnd ? "deadline" : (status?.ended ?? "killed"),
    exit_code: status?.code ?? termination.exitCode,
    out_of_memory: termination.outOfMemory,
    started_at: startedAt,
    finished_at: Math.max(startedAt, termination.at),
  };
  if (!isOwnEnd) {
    const cause =
      termination.cause ?? termination.laterCause ?? (termination.wasDeleted && describeDeletion(deletedFor));
    return cause ? { ...end, outside_cause: cause } : end;
  }
  if (launch?.kind !== "check" || end.ended !== "exit" || end.exit_code === 0) return end;
  for (const [index, name] of launch.services.entries()) {
    const service = {
      name,
      outOfMemory: termination.outOfMemoryServices.includes(name),
      status: parseInitStatus(statuses[index + 1] ?? "", 0),
    };
    // A deletion of the pod that came after the check's end has stopped the services too.
    const stoppedLater = service.status?.ended === "stopped" && !termination.cause && !termination.wasDeleted;
    if (service.outOfMemory || (service.status && !stoppedLater)) return markCheckKilledByService(end, service);
  }
  return end;
}
