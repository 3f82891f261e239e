import { setTimeout as sleep } from "node:timers/promises";
import type { V1Pod } from "@kubernetes/client-node";
import type { Logger } from "pino";
import type { DataDirLayout } from "../../../config/data-dir-layout.js";
import type { Config } from "../../../config/schema.js";
import { AgentboxError, isDaemonOrEngineUnavailable } from "../../../contract/errors.js";
import type { SandboxExit } from "../../../contract/internal/launcher-api.js";
import { VOLUME_PATHS } from "../../../helper/pod/pod-paths.js";
import { errnoCode, errorMessage } from "../../../util/errors.js";
import { syncInBackground } from "../../../util/files.js";
import { backoffMs, retry } from "../../../util/retry.js";
import type { DiskUse } from "../../executor-interfaces.js";
import { downloadArchive, sessionArchive } from "./environment-and-session-archives.js";
import { graceSeconds, HELPER_CONTAINER } from "./manifests.js";
import { runPodAndClaimName } from "./names-and-labels.js";
import { type FinalVolumeState, followOutput, OUTPUT_FILES } from "./output-follower.js";
import type { PodCommands } from "./pod-commands.js";
import type { PodManager } from "./pod-manager.js";
import { canExec, containerState, describeDisruption, isActive, podLostDeadline } from "./pod-status.js";
import type { RunRecord, RunRecords, Termination } from "./run-records.js";
import type { RunVolumes } from "./run-volumes.js";
import { findTermination, judgeSandboxEnd } from "./sandbox-end.js";

interface Parts {
  config: Config;
  layout: DataDirLayout;
  log: Logger;
  pods: PodManager;
  records: RunRecords;
  volumes: RunVolumes;
}

interface Follower {
  finish: AbortController;
  cancel: AbortController;
  /** There is none unless all the output was copied. */
  final: Promise<FinalVolumeState | undefined>;
  use: DiskUse;
}

/** How much later than init the launcher acts, since a busy node reports an end late. */
const OVERDUE_MARGIN_MS = 60_000;
const RECONNECT_MS = { first: 500, longest: 15_000 };
/** After the sandbox's end, a connection that takes longer than this to bring the rest is replaced. */
const FINISH_TIMEOUT_MS = 60_000;

function findReasonToDelete(pod: V1Pod, overdueAt: number): RunRecord["deletedFor"] {
  if (!isActive(pod)) return undefined;
  if (Date.now() >= overdueAt) return "deadline";
  // Without its helper, a sandbox has no gateway and its output is not seen.
  return containerState(pod, HELPER_CONTAINER).terminated ? "helper" : undefined;
}

/** Throws what may pass. After any other error the run ends all the same, and its collection tries the volume again. */
function toCopyProblem(error: unknown): string {
  if (isDaemonOrEngineUnavailable(error)) throw error;
  if (errnoCode(error) !== "ENOSPC") return errorMessage(error);
  throw new AgentboxError("engine_unavailable", "data_dir is too full for the run's last output; free some space.");
}

/** Follows each running sandbox, and works out how it ended. */
export class SandboxMonitor {
  readonly #parts: Parts;
  readonly #followers = new Map<string, Follower>();

  constructor(parts: Parts) {
    this.#parts = parts;
  }

  /** Records the sandbox's end if this state of its pod shows one. */
  observe(run: string, pod: V1Pod | undefined, isGone = false): Termination | undefined {
    const { launch, termination: known } = this.#parts.records.find(run) ?? {};
    const laterCause = known && !(known.cause ?? known.laterCause) && pod && describeDisruption(pod);
    if (laterCause) this.#parts.records.update(run, { termination: { ...known, laterCause } });
    if (known || !launch) return known;
    const termination = findTermination(launch, pod, isGone, Date.now());
    if (termination) this.#parts.records.update(run, { termination });
    return termination;
  }

  /** Copies the output as it comes, over one connection. A cut connection is made again, and goes on where it was. */
  follow({ run, launch, termination }: RunRecord): void {
    if (!launch || termination || this.#followers.has(run)) return;
    const { config, layout, pods, log } = this.#parts;
    const name = runPodAndClaimName(config, run);
    const [finish, cancel] = [new AbortController(), new AbortController()];
    const onGrowth = (use: DiskUse): void => void Object.assign(follower, { use });
    const following = { run, services: launch.services, finish: finish.signal, onGrowth };
    const copy = (commands: PodCommands): Promise<FinalVolumeState> =>
      followOutput(commands, { layout, limits: config.limits }, following);
    const final = retry(() => pods.use(name, HELPER_CONTAINER, copy, cancel.signal), {
      signal: cancel.signal,
      delayMs: (error, failures) => {
        if (finish.signal.aborted || !canExec(pods.get(name), HELPER_CONTAINER)) return undefined;
        if (failures === 1) log.warn({ run, reason: errorMessage(error) }, "a run's output is followed again");
        return backoffMs(failures, RECONNECT_MS.first, RECONNECT_MS.longest);
      },
      wait: (ms) => sleep(ms, undefined, { signal: AbortSignal.any([finish.signal, cancel.signal]) }),
    }).catch(() => undefined);
    const follower = { finish, cancel, final, use: { bytes: 0 } };
    this.#followers.set(run, follower);
  }

  /** What a running sandbox's pod last reported. */
  diskUse(run: string): DiskUse {
    return this.#followers.get(run)?.use ?? { bytes: 0 };
  }

  /** Resolves once the sandbox has ended, or is lost with its node. It backs up init's own deadline. */
  async untilTerminated(run: string, signal?: AbortSignal): Promise<void> {
    const { config, pods, records } = this.#parts;
    const name = runPodAndClaimName(config, run);
    for (;;) {
      const pod = pods.get(name);
      const { launch, startedAt = Date.now() } = records.find(run) ?? {};
      if (!launch || this.observe(run, pod) || !pod) return;
      const overdueAt = startedAt + launch.lifetimeMs + OVERDUE_MARGIN_MS;
      const deletedFor = findReasonToDelete(pod, overdueAt);
      if (deletedFor) {
        records.update(run, { deletedFor });
        await pods.delete(name, graceSeconds(config.limits.kill_grace));
      }
      if (pods.get(name) === pod)
        await pods.nextChange(name, podLostDeadline(pod) ?? Math.max(overdueAt, Date.now() + 1000), signal);
    }
  }

  /** After the termination, copies the rest of the output and the session. Calls for one run must come one at a time. */
  async finish(run: string): Promise<SandboxExit | undefined> {
    const { config, layout, log, records, volumes } = this.#parts;
    const record = records.find(run);
    const { launch, termination, end: known } = record ?? {};
    if (known || !record || !launch || !termination) return known;
    let final = await this.#finishFollowing(run);
    const copy = async (commands: PodCommands): Promise<void> => {
      const following = { run, services: launch.services, finish: AbortSignal.abort() };
      final ??= await followOutput(commands, { layout, limits: config.limits }, following);
      if (!launch.session) return;
      const archive = sessionArchive(layout, record, launch.session);
      await downloadArchive(commands, VOLUME_PATHS.session, archive, {
        maxBytes: config.limits.workspace_growth,
        sparse: true,
      });
    };
    const problem = final && !launch.session ? undefined : await volumes.use(run, copy).catch(toCopyProblem);
    if (problem) log.warn({ run, reason: problem }, "a run's last output or its session was not copied");
    if (final) await Promise.all(OUTPUT_FILES.map((name) => syncInBackground(layout.runFile(run, name))));
    const end = judgeSandboxEnd(record, records.find(run)?.termination ?? termination, final?.statuses ?? []);
    if (final?.full) end.volume_full = true;
    if (!final) end.outside_cause ??= "The run's last output could not be copied from its volume";
    return records.update(run, { end }).end;
  }

  async stopFollowing(run: string): Promise<void> {
    const follower = this.#followers.get(run);
    follower?.cancel.abort();
    await follower?.final;
    this.#followers.delete(run);
  }

  close(): void {
    for (const { cancel } of this.#followers.values()) cancel.abort();
  }

  async #finishFollowing(run: string): Promise<FinalVolumeState | undefined> {
    const follower = this.#followers.get(run);
    if (!follower) return undefined;
    follower.finish.abort();
    const timer = setTimeout(() => follower.cancel.abort(), FINISH_TIMEOUT_MS);
    return follower.final.finally(() => {
      clearTimeout(timer);
      this.#followers.delete(run);
    });
  }
}
