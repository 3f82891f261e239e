import {
  accessSync,
  constants,
  lstatSync,
  mkdtempSync,
  readdirSync,
  realpathSync,
  renameSync,
  rmSync,
  statSync,
} from "node:fs";
import { basename, dirname, join } from "node:path";
import { type DataDirLayout, dataDirLayout } from "../config/data-dir-layout.js";
import { AgentboxError, hasCode } from "../contract/errors.js";
import { launcherApi } from "../contract/internal/launcher-api.js";
import { createRpcClient } from "../rpc/client.js";
import { assertNotHalfRestored } from "../service/backup-markers.js";
import { errnoCode } from "../util/errors.js";
import { syncDir } from "../util/files.js";
import { VERSION } from "../util/package-root-and-version.js";
import { shellQuote } from "../util/shell-quote.js";
import {
  ARCHIVE_FORMAT_VERSION,
  DATABASE_PATH,
  END_MARKER_FILE_NAME,
  MANIFEST_NAME,
  type Manifest,
  type OwnerIds,
} from "./archive-format.js";
import { type AddEntry, writeArchive } from "./archive-writer.js";
import { acquireBackupLock } from "./backup-lock.js";
import { captureState } from "./capture-state.js";
import { DataDirCopier } from "./copy-data-dir.js";

export interface BackupOptions {
  dataDir: string;
  file: string;
  /** Whether an existing file is replaced. */
  force?: boolean | undefined;
  signal: AbortSignal;
}

export interface BackupResult extends Manifest {
  file: string;
  bytes: number;
  left_out: string[];
}

async function waitForRemovals(layout: DataDirLayout, signal: AbortSignal): Promise<void> {
  const launcher = createRpcClient(launcherApi, "launcher", layout.controlSocket("launcher"));
  await launcher("wait_for_removals", {}, signal).catch((error) => {
    // A launcher that is stopped removes nothing, and one of an earlier release lacks the call.
    if (!hasCode(error, "daemon_unavailable", "not_found")) throw error;
  });
}

/** A private folder beside the backup's place, so that the finished file can be renamed. */
function makeScratchDir({ dataDir, file, force }: BackupOptions): string {
  const refusal = (problem: string): AgentboxError => new AgentboxError("invalid_request", problem);
  try {
    if (`${realpathSync(dirname(file))}/`.startsWith(`${realpathSync(dataDir)}/`))
      throw refusal(`${file} is inside data_dir, and would be lost with it; name a file elsewhere.`);
    // The rename would replace a link itself, even one such as /dev/stdout.
    const existing = lstatSync(file, { throwIfNoEntry: false });
    if (existing && !existing.isFile())
      throw refusal(`${file} is a folder, a link or a device; name the file to write, such as agentbox-backup.tgz.`);
    if (existing && !force) throw refusal(`${file} exists; name another file, or add --force to replace it.`);
    return mkdtempSync(join(dirname(file), `.${basename(file)}.part-`));
  } catch (error) {
    if (error instanceof AgentboxError) throw error;
    throw refusal(`The backup cannot be written in ${dirname(file)} (${errnoCode(error)}); choose another folder.`);
  }
}

/** In the containers of Compose and of a control pod, an empty read-only folder covers another process's own. */
function assertNothingHidden(layout: DataDirLayout): void {
  for (const dir of (["server", "launcher", "gateway"] as const).map(layout.privateDir)) {
    try {
      accessSync(dir, constants.W_OK);
    } catch (error) {
      if (errnoCode(error) !== "EROFS" || readdirSync(dir).length > 0) continue;
      const sentence = `${dir} is hidden from this container, so the backup would lack it; run this on the host, or in a pod that mounts the whole volume.`;
      throw new AgentboxError("invalid_state", sentence);
    }
  }
}

function addText(add: AddEntry, path: string, text: string): Promise<void> {
  const content = Buffer.from(text);
  return add({ path, type: "file", mode: 0o600, mtime: new Date(), size: content.length, uid: 0, gid: 0 }, content);
}

async function writeBackup(
  layout: DataDirLayout,
  service: OwnerIds,
  scratch: string,
  options: BackupOptions,
): Promise<BackupResult> {
  const { dataDir, file, signal } = options;
  await waitForRemovals(layout, signal);
  const state = captureState(layout, join(scratch, "state.db"));
  try {
    const { all, running } = state.database.countInvocations();
    const manifest: Manifest = {
      format: ARCHIVE_FORMAT_VERSION,
      version: VERSION,
      database_format: state.database.format(),
      created_at: new Date(state.at).toISOString(),
      data_dir: dataDir,
      service_uid: service.uid,
      tasks: all,
      running,
    };
    const part = join(scratch, "archive");
    const leftOut: string[] = [];
    await writeArchive(part, signal, async (add) => {
      await addText(add, MANIFEST_NAME, `${JSON.stringify(manifest, null, 2)}\n`);
      const copier = new DataDirCopier(state, service.uid, add);
      await copier.copy(dataDir);
      leftOut.push(...copier.leftOut);
      await addText(add, END_MARKER_FILE_NAME, "");
    });
    renameSync(part, file);
    syncDir(dirname(file));
    return { ...manifest, file, bytes: statSync(file).size, left_out: leftOut };
  } finally {
    state.close();
  }
}

function explainFailure(cause: unknown, { dataDir, file }: BackupOptions): unknown {
  const code = errnoCode(cause) ?? "";
  if (["ENOSPC", "EDQUOT", "EFBIG", "SQLITE_FULL"].includes(code)) {
    const sentence = `The backup does not fit in ${dirname(file)}, so none was written; free some space, or choose another folder.`;
    return new AgentboxError("disk_full", sentence, { cause });
  }
  if (code !== "EACCES" && code !== "EPERM") return cause;
  const command = `sudo agentbox backup ${shellQuote(file)} --data-dir ${shellQuote(dataDir)}`;
  const sentence = `This user cannot read all of ${dataDir}, where agents' files have a uid of their own; run \`${command}\`.`;
  return new AgentboxError("forbidden", sentence, { cause });
}

/** Writes all that `dataDir` holds but its caches to one file, whole or not at all. The daemon may be running. */
export async function createBackup(options: BackupOptions): Promise<BackupResult> {
  const layout = dataDirLayout(options.dataDir);
  const undo: (() => void)[] = [];
  try {
    assertNotHalfRestored(layout);
    assertNothingHidden(layout);
    const service = statSync(join(layout.dataDir, DATABASE_PATH), { throwIfNoEntry: false });
    if (!service) {
      const sentence = `${layout.dataDir} has no state database, so agentbox has never run there; check --config or --data-dir.`;
      throw new AgentboxError("invalid_state", sentence);
    }
    const scratch = makeScratchDir(options);
    undo.push(() => rmSync(scratch, { recursive: true, force: true }));
    undo.push(await acquireBackupLock(layout, service));
    return await writeBackup(layout, service, scratch, options);
  } catch (error) {
    throw explainFailure(error, options);
  } finally {
    for (const step of undo.toReversed()) step();
  }
}
