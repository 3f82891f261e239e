import { copyFileSync, existsSync, rmSync } from "node:fs";
import { join } from "node:path";
import { z } from "zod";
import { type DataDirLayout, MAX_PATCH_BYTES } from "../../../config/data-dir-layout.js";
import type { Config } from "../../../config/schema.js";
import { SANDBOX_UID } from "../../../contract/identifiers.js";
import { type CollectedChanges, gitAndWorkspaceApi } from "../../../contract/internal/launcher-api.js";
import { VOLUME_PATHS } from "../../../helper/pod/pod-paths.js";
import type { ObjectStorePaths, StepRequest } from "../../../helper/step-types.js";
import { ensureDir, syncInBackground } from "../../../util/files.js";
import type { CollectOptions } from "../../executor-interfaces.js";
import type { GitStepRunner } from "../../repositories/git-operation-interfaces.js";
import { ConversationObjectStore } from "../../repositories/object-store.js";
import { addCollectedPacks, downloadResults, objectStorePathsOnVolume, PATCH_FILES } from "./git-object-transfer.js";
import { VolumeFullError } from "./pod-commands.js";
import type { RunRecord } from "./run-records.js";
import type { RunVolumes } from "./run-volumes.js";

interface Parts {
  config: Config;
  layout: DataDirLayout;
  volumes: RunVolumes;
  steps: GitStepRunner;
}

const RESULT = gitAndWorkspaceApi.collect.response;
const LOCAL_DIR = "/.agentbox/run";

function collectRequest(
  config: Config,
  { branch_base, user_tip, ...options }: CollectOptions,
  paths: { store: ObjectStorePaths; runDir: string; patchDir: string; setupDir?: string | undefined },
): StepRequest<"collect"> {
  const { patchDir, ...others } = paths;
  const patches = (prefix: string): { patchFile: string; binaryPatchFile: string } => ({
    patchFile: `${patchDir}/${prefix}diff`,
    binaryPatchFile: `${patchDir}/${prefix}binary-diff`,
  });
  return {
    ...options,
    ...others,
    ...patches(""),
    branch: branch_base ? { base: branch_base, userTip: user_tip, ...patches("branch-") } : undefined,
    maxFileBytes: config.limits.collected_file,
    maxPatchBytes: MAX_PATCH_BYTES,
  };
}

/** A run that never started may have no pod to be had, and has changed nothing. Its patches are made in the control pod. */
async function collectUnstarted(
  parts: Parts,
  record: RunRecord,
  options: CollectOptions,
  dir: string,
): Promise<CollectedChanges> {
  const objects = new ConversationObjectStore(parts.layout, record);
  const folders = [{ source: dir, target: LOCAL_DIR, writable: true }, ...objects.shareAll("collected")];
  const step = { subject: record.run, as: { uid: SANDBOX_UID, gid: SANDBOX_UID }, folders };
  const paths = { store: objects.describe(), runDir: LOCAL_DIR };
  const checkout = { ...paths, commit: record.checkout?.commit ?? options.parent };
  await parts.steps.run("checkout", { ...step, request: checkout, result: z.object({}) });
  const request = collectRequest(parts.config, options, { ...paths, patchDir: LOCAL_DIR });
  return parts.steps.run("collect", { ...step, request, result: RESULT });
}

function collectOnVolume(
  parts: Parts,
  record: RunRecord,
  options: CollectOptions,
  dir: string,
): Promise<CollectedChanges> {
  const { config, layout, volumes } = parts;
  const store = objectStorePathsOnVolume(new ConversationObjectStore(layout, record));
  // The step reads back what it has packed.
  store.objects.push(store.results);
  const setupDir = record.checkout?.environment && VOLUME_PATHS.setup;
  const request = collectRequest(config, options, {
    store,
    runDir: VOLUME_PATHS.run,
    patchDir: VOLUME_PATHS.results,
    setupDir,
  });
  return volumes.use(record.run, async (commands) => {
    const collected = await commands.step("collect-pod", request, RESULT).catch((error: unknown) => {
      if (!(error instanceof VolumeFullError)) throw error;
      return commands.step("collect-pod", { ...request, discardIgnored: true }, RESULT);
    });
    await downloadResults(commands, dir, config.kubernetes.volume_size);
    addCollectedPacks(new ConversationObjectStore(layout, record), dir);
    return collected;
  });
}

/** Commits the run's files into the conversation's object store, and writes its patches. */
export async function collectRun(parts: Parts, record: RunRecord, options: CollectOptions): Promise<CollectedChanges> {
  const { layout } = parts;
  const objects = new ConversationObjectStore(layout, record);
  const dir = join(objects.dir, "runs", record.run);
  rmSync(dir, { recursive: true, force: true });
  try {
    const collect = record.launch ? collectOnVolume : collectUnstarted;
    const collected = await collect(parts, record, options, ensureDir(dir, 0o777));
    ensureDir(layout.runDir(record.run), 0o700);
    for (const name of PATCH_FILES.filter((each) => existsSync(join(dir, each)))) {
      copyFileSync(join(dir, name), layout.runFile(record.run, name));
      await syncInBackground(layout.runFile(record.run, name));
    }
    objects.recordCollected(options.parent, collected);
    return collected;
  } finally {
    await parts.steps.removeFolders(record.run, [dir]);
  }
}
