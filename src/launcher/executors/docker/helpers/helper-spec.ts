import { join } from "node:path";
import type { Config } from "../../../../config/schema.js";
import { GIB, KIB, MIB } from "../../../../util/units.js";
import type { ContainerSpec, Mount } from "../engine/engine.js";
import { CONTAINER_LABEL, containerName, roleLabels } from "../engine/names-and-labels.js";
import { initCommandLine, initFileMounts, SYSTEM_PATH } from "../init/command-line.js";

/** One step of src/helper, run in a container of its own. It must be safe to run again. */
export interface HelperJob {
  /** Unique to the step, such as `<run>-collect`. Jobs with one key run one after another. */
  key: string;
  step: string;
  run?: string | undefined;
  uid: number;
  gid: number;
  capabilities?: string[] | undefined;
  mounts: Mount[];
  /** Given to the step as JSON on stdin. */
  request: unknown;
  timeoutMs?: number | undefined;
}

/** All of a job that its container is made from. */
export type HelperPlan = Omit<HelperJob, "request">;

export const MAX_HELPER_ANSWER_BYTES = 16 * MIB;
export const HELPER_STDERR_BYTES = 4 * KIB;
const DEFAULT_TIMEOUT_MS = 30 * 60_000;
const GRACE_MS = 2000;
/** Not /tmp, where a repository may be mounted. */
const TMP = "/.agentbox/tmp";

export function timeoutOf(job: HelperPlan): number {
  return job.timeoutMs ?? DEFAULT_TIMEOUT_MS;
}

export function helperSpec(config: Config, image: string, job: HelperPlan, ioDir: string): ContainerSpec {
  const timeoutMs = timeoutOf(job);
  const init = { timeoutMs, graceMs: GRACE_MS, stdoutBytes: MAX_HELPER_ANSWER_BYTES, stderrBytes: HELPER_STDERR_BYTES };
  return {
    name: containerName(config.data_dir, job.key),
    labels: {
      ...roleLabels(config.data_dir, "helper"),
      [CONTAINER_LABEL.step]: job.step,
      [CONTAINER_LABEL.lifetimeMs]: `${timeoutMs + GRACE_MS}`,
      ...(job.run && { [CONTAINER_LABEL.run]: job.run }),
    },
    image,
    argv: initCommandLine(init, ["node", "/.agentbox/helper/main.js"]),
    env: { PATH: SYSTEM_PATH, HOME: TMP, TMPDIR: TMP, LANG: "C.UTF-8" },
    workingDir: TMP,
    uid: job.uid,
    gid: job.gid,
    // The way to a repository may be open only to a team's group. Ours are the user's if we run as that user.
    groups: job.uid === process.getuid?.() ? process.getgroups?.() : undefined,
    capabilities: job.capabilities ?? [],
    mounts: [...job.mounts, ...initFileMounts(ioDir, ["stdout", "stderr", "status"], join(ioDir, "stdin"))],
    tmpfs: [{ target: TMP, sizeBytes: 2 * GIB }],
    // Limits that are set tight for agents must not keep their work from being collected.
    memoryBytes: Math.max(config.sandbox.memory, 4 * GIB),
    pids: 512,
  };
}
