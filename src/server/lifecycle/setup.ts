import { setTimeout as sleep } from "node:timers/promises";
import { setupHandle } from "../../contract/environment-api.js";
import { AgentboxError, messageOf } from "../../contract/errors.js";
import type { Repository, SandboxEnd } from "../../contract/launcher-api.js";
import { formatDuration, KIB } from "../../contract/units.js";
import type { ServerContext } from "../context.js";
import type { Setup } from "../projects/project.js";
import { readSlice } from "../results/file-slices.js";
import type { Run } from "../store/records.js";
import { type Drive, isAway, persist, trustedHead } from "./drive.js";
import { requireRoom } from "./room.js";

const OUTPUT_TAIL_BYTES = 4 * KIB;
const ROOM_TICK_MS = 200;
const MAX_HOSTS_NAMED = 5;
const INSTALLING = "Installing the project's dependencies.";

export class SetupFailure extends AgentboxError {
  /** The end of the set-up's output. Untrusted. */
  readonly detail: string;

  constructor(message: string, detail: string) {
    super("setup_failed", message);
    this.detail = detail;
  }
}

function whyFailed({ config }: ServerContext, end: SandboxEnd, refused: string[]): string {
  // A package's script chooses the hosts, so nothing but a host's name may reach our own sentence.
  const hosts = refused.filter((host) => /^[\w.:[\]-]{1,260}$/.test(host)).slice(0, MAX_HOSTS_NAMED);
  if (hosts.length > 0) {
    return `The set-up failed after it was refused ${hosts.join(", ")}; add what it needs to setup.allow_hosts.`;
  }
  if (end.ended === "deadline") {
    return `The set-up did not end within ${formatDuration(config.setup.timeout)}; raise setup.timeout.`;
  }
  if (end.out_of_memory) return "The set-up ran out of memory; raise sandbox.memory.";
  if (end.ended === "spawn") return "The set-up could not start; check that its image has bash.";
  return `The set-up exited with code ${end.exit_code}; read its output under untrusted, and fix the project or give setup in .agentbox.yaml.`;
}

/** Rejects if the disk falls below its floor first. */
async function untilEnded(drive: Drive, run: string, abandoned: AbortSignal): Promise<SandboxEnd> {
  const over = new AbortController();
  const signal = AbortSignal.any([abandoned, over.signal]);
  const watchRoom = async (): Promise<never> => {
    for (; ; await sleep(ROOM_TICK_MS, undefined, { signal })) requireRoom(drive);
  };
  const ending = persist(drive, signal, () => drive.launcher("wait_sandbox", { run }, signal));
  return Promise.race([ending, watchRoom()]).finally(() => over.abort());
}

/** Removes what a set-up or a run has of an environment. */
export async function releaseSetup(context: ServerContext, run: string, signal: AbortSignal): Promise<void> {
  await context.gateway("close_proxy", { run }, signal);
  await context.launcher("release_environment", { run }, signal);
}

/** Runs one set-up into the cache. Nothing of it is stored here: after a crash it is swept and begun again. */
async function build(drive: Drive, owner: Owner, run: string, signal: AbortSignal): Promise<void> {
  const { user, repository, head, commit, recipe } = owner;
  const { launcher, gateway, shutdown } = drive;
  const ref = { user, handle: setupHandle(run) };
  // No call is dropped when the build is abandoned, or it could take effect after the release.
  const step = <T>(call: () => Promise<T>): Promise<T> => persist(drive, signal, call);
  try {
    if ((await step(() => launcher("hold_environment", { user, run, recipe }, shutdown))).folders) return;
    await step(() => launcher("snapshot", { ...ref, repository, commit, head }, shutdown));
    await step(() => launcher("prepare_workspace", { ...ref, run, commit }, shutdown));
    await step(() => gateway("open_proxy", { run }, shutdown));
    await step(() => launcher("start_setup", { run }, shutdown));
    const end = await untilEnded(drive, run, signal);
    const { refused_hosts } = await step(() => gateway("close_proxy", { run }, shutdown));
    if (end.ended === "stopped" || (end.ended === "killed" && !end.out_of_memory)) {
      throw new AgentboxError("engine_unavailable", "The Docker engine ended the set-up early, so it runs again.");
    }
    if (end.ended !== "exit" || end.exit_code !== 0) {
      const output = readSlice(drive.layout.runFile(run, "stdout"), { tail: OUTPUT_TAIL_BYTES });
      throw new SetupFailure(whyFailed(drive, end, refused_hosts), output.text);
    }
    await step(() => launcher("store_environment", { run }, shutdown));
  } finally {
    await persist(drive, shutdown, () => releaseSetup(drive, run, shutdown)).catch((error) => {
      if (!shutdown.aborted && !isAway(error)) drive.log.warn(`a set-up is left for the sweep: ${messageOf(error)}`);
    });
  }
}

interface Owner extends Setup {
  user: string;
  repository: Repository;
  /** Names the cached copy of the repository to draw on. */
  head: { commit: string; branch: string } | undefined;
}

/** Holds the run's environment, building it if need be, and stores the folders that it has. */
export async function readyEnvironment(drive: Drive, { id: run, job }: Run): Promise<void> {
  const setup = job.project?.setup;
  if (!setup) return;
  const { user, repository } = drive.store.invocations.get(drive.id);
  const head = trustedHead(drive);
  for (;;) {
    const { key, folders } = await drive.launcher("hold_environment", { user, run, recipe: setup.recipe }, drive.halt);
    if (folders) {
      drive.store.runs.update(run, { dependencyFolders: folders });
      return;
    }
    drive.board.setWaitReason(drive.id, INSTALLING);
    await drive.builds
      .join({ key, user }, drive.halt, (id, signal) => build(drive, { ...setup, user, repository, head }, id, signal))
      .finally(() => drive.board.setWaitReason(drive.id, undefined));
  }
}
