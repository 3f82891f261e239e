import type { V1ContainerState, V1Pod } from "@kubernetes/client-node";
import { escapeControls } from "../../../util/escape-controls.js";

const MAX_MESSAGE_CHARS = 400;
/** How long after a deletion's grace period the node has to confirm it. */
const CONFIRM_MS = 60_000;
const CREATE_FAILURES = ["CreateContainerConfigError", "CreateContainerError", "RunContainerError"];
const UNKNOWN_ENDS = ["Unknown", "ContainerStatusUnknown"];

/** One of the cluster's messages, as part of a sentence of ours. */
export function quoteClusterMessage(message: string | undefined): string {
  const text = escapeControls((message ?? "").replace(/\s+/g, " ").trim().slice(0, MAX_MESSAGE_CHARS));
  return text && ` (${text.replace(/\.$/, "")})`;
}

export const containerStatusesOf = ({
  status,
}: V1Pod): NonNullable<NonNullable<V1Pod["status"]>["containerStatuses"]> => [
  ...(status?.initContainerStatuses ?? []),
  ...(status?.containerStatuses ?? []),
];

export function containerState(pod: V1Pod | undefined, container: string): V1ContainerState {
  return (pod && containerStatusesOf(pod).find(({ name }) => name === container)?.state) ?? {};
}

/** Its node has said that none of its containers runs. */
export function hasEnded(pod: V1Pod): boolean {
  return pod.status?.phase === "Succeeded" || pod.status?.phase === "Failed";
}

/** It is neither ended nor being deleted. */
export function isActive(pod: V1Pod): boolean {
  return !hasEnded(pod) && !pod.metadata?.deletionTimestamp;
}

export function canExec(pod: V1Pod | undefined, container: string): boolean {
  return Boolean(pod && isActive(pod) && containerState(pod, container).running);
}

/** When a pod that is being deleted counts as lost with its node. Its containers may then still run. */
export function podLostDeadline(pod: V1Pod): number | undefined {
  const graceEnd = pod.metadata?.deletionTimestamp;
  return graceEnd && !hasEnded(pod) ? new Date(graceEnd).getTime() + CONFIRM_MS : undefined;
}

export function describeLostNode(pod: V1Pod): string {
  return `The node ${pod.spec?.nodeName} has not confirmed the end of the run's pod; bring it back, or delete it from the cluster.`;
}

/** After a reset, a node can no longer say how its containers ended. */
export function describeUnknownContainerEnd(pod: V1Pod): string | undefined {
  const isForgotten = containerStatusesOf(pod).some(({ state }) =>
    UNKNOWN_ENDS.includes(state?.terminated?.reason ?? ""),
  );
  return isForgotten ? `The node ${pod.spec?.nodeName} lost track of the run's pod` : undefined;
}

/** What the cluster did to the pod, as the start of a sentence, if it says. */
export function describeDisruption({ status }: V1Pod): string | undefined {
  const target = status?.conditions?.find(({ type, status: holds }) => type === "DisruptionTarget" && holds === "True");
  const message = target ? (target.message ?? target.reason) : status?.reason && (status.message ?? status.reason);
  return message ? `The cluster ended the run's pod${quoteClusterMessage(message)}` : undefined;
}

export function describeUnschedulable({ status }: V1Pod): string | undefined {
  const scheduled = status?.conditions?.find(({ type }) => type === "PodScheduled");
  return scheduled?.status === "False"
    ? `The run's pod is waiting for a node${quoteClusterMessage(scheduled.message)}.`
    : undefined;
}

export function describeStarting(pod: V1Pod): string {
  const node = pod.spec?.nodeName;
  return node
    ? `The run's pod is starting on the node ${node}, which may be pulling an image or attaching the volume.`
    : "The run's pod is waiting for the scheduler, or for its volume to be made.";
}

/** Why a pod that the cluster has left alone will never run its containers. */
export function describeStartFailure(pod: V1Pod): string | undefined {
  const mayEnd = pod.status?.initContainerStatuses?.map(({ name }) => name) ?? [];
  for (const { name, state: { waiting, terminated } = {} } of containerStatusesOf(pod)) {
    const hasFailed = terminated && !(mayEnd.includes(name) && terminated.exitCode === 0);
    if (hasFailed && terminated.reason === "OOMKilled") {
      return `The container ${name} of the run's pod ran out of memory before the work began; raise sandbox.memory.`;
    }
    if (hasFailed || CREATE_FAILURES.includes(waiting?.reason ?? "")) {
      const cause =
        waiting?.message ?? terminated?.message ?? `${terminated?.reason}, exit code ${terminated?.exitCode}`;
      return `The container ${name} of the run's pod could not be started${quoteClusterMessage(cause)}; check that its image has /bin/sh and suits the node.`;
    }
  }
  return undefined;
}

export function areAllContainersRunning({ status }: V1Pod): boolean {
  return Boolean(status?.containerStatuses?.length && status.containerStatuses.every(({ state }) => state?.running));
}

export function hasContainerStarted(pod: V1Pod, container: string): boolean {
  const { running, terminated } = containerState(pod, container);
  return Boolean(running ?? terminated);
}
