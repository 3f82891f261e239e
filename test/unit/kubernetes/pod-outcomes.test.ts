import { expect, test, vi } from "vitest";
import { findImagePullFailure } from "../../../src/launcher/executors/kubernetes/image-pull-failure.js";
import { PodManager } from "../../../src/launcher/executors/kubernetes/pod-manager.js";
import { describeStartFailure } from "../../../src/launcher/executors/kubernetes/pod-status.js";
import { findTermination, judgeSandboxEnd } from "../../../src/launcher/executors/kubernetes/sandbox-end.js";
import { SandboxMonitor } from "../../../src/launcher/executors/kubernetes/sandbox-monitor.js";

const NOW = 1_800_000_000_000;
const launch = { podUid: "first", kind: "check", services: ["postgres"] };
const RUNNING = { running: {} };
const exited = (exitCode, reason = "Completed") => ({ terminated: { exitCode, reason } });
const EVICTED = { conditions: [{ type: "DisruptionTarget", status: "True", message: "Eviction API: evicting" }] };

const pod = (sandbox, { service = RUNNING, metadata = {}, status = {} } = {}) => ({
  metadata: { uid: "first", ...metadata },
  spec: { nodeName: "gpu-1" },
  status: {
    phase: "Running",
    containerStatuses: [
      { name: "sandbox", image: "sandbox:1", state: sandbox },
      { name: "service-0", state: service },
    ],
    ...status,
  },
});
const deletedAgo = (ms) => ({ metadata: { deletionTimestamp: new Date(NOW - ms) } });

function judge(seen, statuses, record = {}) {
  const termination = findTermination(launch, seen, false, NOW);
  return termination && judgeSandboxEnd({ launch, startedAt: NOW - 5000, ...record }, termination, statuses);
}

test.each([
  ["runs", pod(RUNNING)],
  ["is within its grace period", pod(RUNNING, deletedAgo(1000))],
])("a sandbox whose pod %s has not ended", (_, seen) => {
  expect(judge(seen, ["exit 0\n"])).toBeUndefined();
});

// A program can write "exit 0" to its status file itself, and must gain nothing by it.
test.each([
  ["is gone", undefined, { outside_cause: "The run's pod was deleted" }],
  ["is another of the same name", pod(exited(0), { metadata: { uid: "second" } }), {}],
  ["is on a lost node", pod(RUNNING, deletedAgo(61_000)), { outside_cause: expect.stringMatching(/gpu-1 .* lost/) }],
  ["ran out of memory", pod(exited(137, "OOMKilled")), { out_of_memory: true }],
  [
    "was evicted by its node",
    pod(RUNNING, { status: { phase: "Failed", reason: "Evicted", message: "The node was low\non memory." } }),
    { outside_cause: "The cluster ended the run's pod (The node was low on memory)" },
  ],
])("a sandbox whose pod %s was killed, whatever its status file says", (_, seen, fields) => {
  expect(judge(seen, ["exit 0\n"])).toMatchObject({ ended: "killed", ...fields });
});

test("an eviction is named only if it is what ended the program", () => {
  const evicted = pod(exited(0), { status: EVICTED });
  expect(judge(evicted, ["stopped 143\n"])).toMatchObject({
    ended: "stopped",
    outside_cause: expect.stringContaining("Eviction API"),
  });
  expect(judge(evicted, ["exit 0\n"])).toEqual({
    ended: "exit",
    exit_code: 0,
    out_of_memory: false,
    started_at: NOW - 5000,
    finished_at: NOW,
  });
});

test("a pod that was deleted for outliving its deadline timed out", () => {
  expect(judge(pod(exited(137)), ["\n"], { deletedFor: "deadline" })).toMatchObject({ ended: "deadline" });
});

test.each([
  ["exit 1\n", "", RUNNING, undefined],
  ["exit 0\n", "exit 2\n", exited(0), undefined],
  ["exit 1\n", "stopped 143\n", RUNNING, undefined],
  ["exit 1\n", "exit 2\n", exited(0), expect.stringContaining("postgres exited with code 2")],
  ["exit 1\n", "", exited(137, "OOMKilled"), expect.stringContaining("postgres ran out of memory")],
])("a check that ends as %j with its service at %j", (own, other, service, blame) => {
  const end = judge(pod(exited(0), { service }), [own, other]);
  expect([end.ended, end.service_failure]).toEqual([blame ? "killed" : "exit", blame]);
});

test.each([
  [{ waiting: { reason: "PodInitializing" } }, exited(0), undefined],
  [exited(128, "StartError"), exited(0), expect.stringContaining("container sandbox")],
  [{ waiting: {} }, exited(1, "Error"), expect.stringContaining("container prepare")],
  [{ waiting: {} }, exited(0, "OOMKilled"), undefined],
  [{ waiting: {} }, exited(137, "OOMKilled"), expect.stringContaining("ran out of memory")],
])("a sandbox at %j after an init container at %j", (sandbox, state, failure) => {
  const status = { initContainerStatuses: [{ name: "prepare", state }] };
  const seen = pod(sandbox, { status });
  expect(describeStartFailure(seen)).toEqual(failure);
});

test.each([
  [["ErrImagePull", "ErrImagePull", "ImagePullBackOff", "ImagePullBackOff"], 60_000, false],
  [["ErrImagePull", "ImagePullBackOff", "ErrImagePull"], 1, true],
  [["ErrImagePull", "ImagePullBackOff", "ErrImagePull", "ImagePullBackOff"], 1, true],
  [["ImagePullBackOff", "ContainerCreating", "ErrImagePull"], 1, false],
  [["ErrImagePull", "ImagePullBackOff"], 600_000, true],
  [["InvalidImageName"], 1, true],
])("whether a pull that shows %j, %i ms apart, has failed for good", (reasons, apartMs, isFinal) => {
  const last = reasons.reduce(
    (pull, reason, n) => findImagePullFailure(pod({ waiting: { reason } }), pull?.history, n * apartMs),
    undefined,
  );
  expect(last).toMatchObject({ isFinal, message: expect.stringContaining("cannot pull") });
});

test("the exit of a container that the kubelet started again does not count", () => {
  const seen = pod(exited(0));
  seen.status.containerStatuses[0].restartCount = 1;
  expect(judge(seen, ["exit 0\n"])).toMatchObject({ ended: "killed" });
});

test("a pod whose node was reset before its sandbox started is replaced", async () => {
  const initContainerStatuses = [{ name: "prepare", state: exited(255, "Unknown") }];
  const seen = pod({ waiting: {} }, { status: { phase: "Failed", initContainerStatuses } });
  const cluster = { pods: { subscribe() {}, get: () => seen }, deletePod: vi.fn() };
  await expect(new PodManager(cluster, {}).untilStarted("run", () => true)).rejects.toMatchObject({
    code: "engine_unavailable",
    message: "The node gpu-1 lost track of the run's pod; a new one will be made.",
  });
  expect(cluster.deletePod).toHaveBeenCalledOnce();
});

test("an eviction is named though the node gives its reason after the sandbox's end", () => {
  const record = { launch };
  const records = { find: () => record, update: (_, change) => Object.assign(record, change) };
  const monitor = new SandboxMonitor({ records });
  monitor.observe("run", pod(exited(137)));
  monitor.observe("run", pod(exited(137), { status: EVICTED }));
  expect(judgeSandboxEnd(record, record.termination, []).outside_cause).toContain("Eviction API");
});
