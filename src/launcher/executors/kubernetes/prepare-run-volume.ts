import { existsSync, readdirSync, readFileSync } from "node:fs";
import { join, posix } from "node:path";
import { z } from "zod";
import type { DataDirLayout } from "../../../config/data-dir-layout.js";
import { AgentboxError } from "../../../contract/errors.js";
import { VOLUME_PATHS } from "../../../helper/pod/pod-paths.js";
import type { NetworkIsolationProbe, StepRequest } from "../../../helper/step-types.js";
import type { RunSpec } from "../../executor-interfaces.js";
import { ConversationObjectStore } from "../../repositories/object-store.js";
import { environmentFile, sessionArchive, uploadArchive } from "./environment-and-session-archives.js";
import { objectStorePathsOnVolume, tarObjectStore } from "./git-object-transfer.js";
import { scratchFolderModes } from "./manifests.js";
import { type RunPlan, toolchainDir, VOLUME_LAYOUT } from "./plan-run.js";
import type { PodCommands } from "./pod-commands.js";
import type { RunRecord } from "./run-records.js";

interface FillInput {
  record: RunRecord;
  spec: RunSpec;
  plan: RunPlan;
  probe: NetworkIsolationProbe;
}

async function uploadEnvironment(
  commands: PodCommands,
  layout: DataDirLayout,
  { environment }: RunSpec,
): Promise<void> {
  const { toolchains = [], project } = environment ?? {};
  const archives: [string, string][] = toolchains.map(({ tool, id }) => [
    environmentFile(layout, id, "prefix.tar"),
    toolchainDir(tool),
  ]);
  if (project) {
    archives.push([environmentFile(layout, project, "home.tar"), VOLUME_PATHS.home]);
    archives.push([environmentFile(layout, project, "run.tar"), VOLUME_PATHS.setup]);
  }
  for (const [file, dir] of archives) {
    if (await uploadArchive(commands, file, dir)) continue;
    throw new AgentboxError("spawn", "The run's environment was not built on this cluster; start the task again.");
  }
}

function checkoutRequest(
  objects: ConversationObjectStore,
  { record, spec }: FillInput,
): StepRequest<"checkout"> | undefined {
  if (!record.checkout) return undefined;
  const { commit, branch } = record.checkout;
  return {
    commit,
    branch,
    store: objectStorePathsOnVolume(objects),
    runDir: VOLUME_PATHS.run,
    setupDir: spec.kind === "setup" ? VOLUME_PATHS.run : spec.environment?.project && VOLUME_PATHS.setup,
    copiedBeneath: objects.findCopiedBeneath(commit),
    refs: objects.readRefs(commit),
  };
}

/** The plan's files, the empty ones that init writes, and copies of what Docker would mount from `data_dir`. */
function runFiles(layout: DataDirLayout, { record: { run }, spec, plan }: FillInput): Record<string, string> {
  const files = { ...plan.files };
  for (const name of ["stdout", "stderr", "reports"] as const) files[VOLUME_LAYOUT.runFile(run, name)] = "";
  // It is not empty, so that its disk block is allocated before the volume can fill.
  files[`${VOLUME_LAYOUT.runDir(run)}/status`] = "\n";
  for (const { dir } of plan.services)
    for (const name of ["stdout", "stderr", "status", "ready"]) files[`${dir}/${name}`] = "";
  if (spec.kind === "agent")
    files[VOLUME_LAYOUT.runFile(run, "prompt")] = readFileSync(layout.runFile(run, "prompt"), "utf8");
  // The set-up proxy puts its certificate authority beside its socket.
  const socketDir = layout.socketDir(run);
  for (const entry of existsSync(socketDir) ? readdirSync(socketDir, { withFileTypes: true }) : []) {
    if (entry.isFile())
      files[`${VOLUME_LAYOUT.socketDir(run)}/${entry.name}`] = readFileSync(join(socketDir, entry.name), "utf8");
  }
  return files;
}

/** Brings all that the run needs onto its volume, and proves that its pod's network is closed. */
export async function prepareRunVolume(commands: PodCommands, layout: DataDirLayout, input: FillInput): Promise<void> {
  const { record, spec, plan, probe } = input;
  const objects = new ConversationObjectStore(layout, record);
  if (record.checkout) await commands.upload(VOLUME_PATHS.objects, tarObjectStore(objects));
  await uploadEnvironment(commands, layout, spec);
  if (spec.kind === "agent")
    await uploadArchive(commands, sessionArchive(layout, record, spec.firstRun), VOLUME_PATHS.session);

  const files = runFiles(layout, input);
  // The kubelet would make a missing source of a mount as root.
  const sources = [plan.sandbox, ...plan.services].flatMap(({ spec: { mounts }, script }) => [
    ...mounts.map(({ source }) => source),
    posix.dirname(script.path),
  ]);
  const needed = [...sources, `${VOLUME_PATHS.objects}/collected`, VOLUME_LAYOUT.socketDir(record.run)];
  const folders = Object.fromEntries(needed.filter((path) => !(path in files)).map((path) => [path, 0o755]));
  const request = {
    probe,
    checkout: checkoutRequest(objects, input),
    files,
    folders: { ...folders, ...scratchFolderModes(plan) },
  };
  await commands.step("prepare-pod", request, z.object({}));
}
