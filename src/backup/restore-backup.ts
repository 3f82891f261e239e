import { execFileSync } from "node:child_process";
import { chownSync, existsSync, mkdtempSync, readdirSync, rmSync, statSync } from "node:fs";
import { dirname, join } from "node:path";
import { type DataDirLayout, dataDirLayout } from "../config/data-dir-layout.js";
import { AgentboxError, diskFullError, hasCode, toAgentboxError } from "../contract/errors.js";
import { DatabaseFile } from "../server/store/database-file.js";
import { backupLockFile } from "../service/backup-markers.js";
import { tryLock } from "../service/file-lock.js";
import { diskSpace, isDiskFull } from "../util/disk-space.js";
import { errnoCode, errorMessage, hasErrnoCode } from "../util/errors.js";
import { ensureDir, nearestExistingPath } from "../util/files.js";
import { shellQuote } from "../util/shell-quote.js";
import { formatBytes, KIB } from "../util/units.js";
import { BACKED_UP_FOLDER_MODES, DATABASE_PATH, type Manifest, type OwnerIds } from "./archive-format.js";
import { damagedBackupError, readArchive } from "./archive-reader.js";
import { acquireBackupLock } from "./backup-lock.js";
import { dataDirHasState, replaceDataDirState } from "./replace-data-dir-state.js";
import { adjustRunForRestore } from "./unfinished-runs.js";
import { type EntryOwnerLookup, unpackArchive } from "./unpack-archive.js";

const BLOCK_BYTES = 4 * KIB;
const UNPACK_PREFIX = ".restore-";
const PROCESSES = ["server", "launcher", "gateway"];

export interface RestoreOptions {
  dataDir: string;
  file: string;
  /** Whether existing state is moved aside. */
  replace?: boolean | undefined;
  /** Who agentbox runs as here. By default that is the owner of data_dir. */
  account?: OwnerIds | undefined;
  /** The account that a user of the config has on this host, if that is known. */
  accountOfUser(name: string): OwnerIds | undefined;
  signal: AbortSignal;
}

export interface BackupSummary {
  manifest: Manifest;
  /** How much disk it takes once restored. */
  bytes: number;
  /** Whether all its files belong to the account that agentbox ran as. */
  hasOneOwner: boolean;
}

/** Reads a whole backup and writes nothing. It throws if the file cannot be restored. */
export async function checkBackup(file: string, signal: AbortSignal): Promise<BackupSummary> {
  let bytes = 0;
  let [firstUid, hasOneOwner] = [undefined as number | undefined, true];
  const manifest = await readArchive(file, signal, {
    visit: async ({ size, uid }): Promise<void> => {
      bytes += Math.ceil(size / BLOCK_BYTES) * BLOCK_BYTES;
      firstUid ??= uid;
      hasOneOwner &&= uid === firstUid;
    },
  });
  return { manifest, bytes, hasOneOwner };
}

function needsRoot({ file, dataDir }: RestoreOptions, cause?: unknown): AgentboxError {
  const command = `sudo agentbox restore ${shellQuote(file)} --data-dir ${shellQuote(dataDir)}`;
  return new AgentboxError("forbidden", `Only root can give the restored files their owners; run \`${command}\`.`, {
    cause,
  });
}

function chooseAccount(options: RestoreOptions, { manifest, hasOneOwner }: BackupSummary): OwnerIds {
  const { dataDir, account } = options;
  const { uid, gid } = account ?? statSync(nearestExistingPath(dataDir));
  const self = process.getuid?.();
  if (self !== 0 && !(hasOneOwner && uid === self)) throw needsRoot(options);
  if (!account && uid === 0 && manifest.service_uid !== 0) {
    const sentence = `agentbox did not run as root, and ${dataDir} does not show who runs it here; install the service first, or name the account with --user.`;
    throw new AgentboxError("invalid_request", sentence);
  }
  return { uid, gid };
}

/** The service's files go to its account here, and a kept workspace to its user's. The uids of helpers are fixed. */
function mapOwners({ accountOfUser }: RestoreOptions, { service_uid }: Manifest, service: OwnerIds): EntryOwnerLookup {
  if (process.getuid?.() !== 0) return () => undefined;
  return ({ path, uid, gid }) => {
    const user = /^kept\/([^/]+)\/[^/]+\/[^/]+\/workspace(\/|$)/.exec(path)?.[1];
    const isTheService = uid === service_uid || BACKED_UP_FOLDER_MODES.has(path);
    return (user && accountOfUser(user)) || (isTheService ? service : { uid, gid });
  };
}

/** Takes the locks of the three processes in `dir`, so that none can start there. Returns their releases. */
function lockProcesses(dir: string, { dataDir }: DataDirLayout, owner?: OwnerIds): (() => void)[] {
  const releases: (() => void)[] = [];
  for (const name of PROCESSES) {
    const path = join(dir, name, "lock");
    // A lock that root made would keep the process out for ever.
    if (!owner && !existsSync(path)) continue;
    const unlock = tryLock(path);
    if (!unlock) {
      for (const release of releases) release();
      const sentence = `An agentbox ${name} is running on ${dataDir}; stop agentbox first, with \`agentbox down\`, systemctl or Compose.`;
      throw new AgentboxError("already_running", sentence);
    }
    releases.push(unlock);
    if (owner) giveTo(owner, path);
  }
  return releases;
}

function giveTo({ uid, gid }: OwnerIds, path: string): void {
  if (process.getuid?.() === 0) chownSync(path, uid, gid);
}

function makeDataDir(dir: string, owner: OwnerIds): void {
  if (existsSync(dir)) return;
  makeDataDir(dirname(dir), owner);
  giveTo(owner, ensureDir(dir, 0o711));
}

function assertMayReplace(layout: DataDirLayout, { replace }: RestoreOptions): void {
  if (replace || !dataDirHasState(layout)) return;
  const sentence = `${layout.dataDir} already has state; add --replace to move that into a folder beside the restored state, or choose another data_dir.`;
  throw new AgentboxError("wrong_state", sentence);
}

/** A restore reads the file twice, and the second read of a pipe would look like damage. */
function assertNotAPipe(file: string): void {
  const stats = existsSync(file) ? statSync(file) : undefined;
  if (!stats || stats.isFile()) return;
  const sentence = `${file} is a folder, a pipe or a device; name a file that \`agentbox backup\` wrote.`;
  throw new AgentboxError("invalid_request", sentence);
}

/** A mistyped data_dir, such as /var/lib, must not be given to the service's account. */
function assertMayChangeOwner(layout: DataDirLayout, { uid }: OwnerIds): void {
  const { dataDir } = layout;
  // A restore that was killed has left its lock.
  if (!existsSync(dataDir) || statSync(dataDir).uid === uid || existsSync(backupLockFile(layout))) return;
  const names = readdirSync(dataDir).filter((name) => name !== "lost+found");
  if (names.length === 0 || PROCESSES.every((name) => names.includes(name))) return;
  const sentence = `${dataDir} belongs to another account, and has files that are not agentbox's; name a new or empty folder as data_dir.`;
  throw new AgentboxError("invalid_request", sentence);
}

function adaptDatabase(unpacked: string, { file, dataDir }: RestoreOptions, manifest: Manifest): void {
  let database: DatabaseFile | undefined;
  try {
    database = new DatabaseFile(join(unpacked, DATABASE_PATH));
    const damage = database.format() === manifest.database_format ? database.findDamage() : "wrong format";
    if (damage) throw new Error(damage);
    database.changeUnfinishedRuns((run) => adjustRunForRestore(run, Date.parse(manifest.created_at)));
    database.moveKeptWorkspaces(dataDir);
  } catch (cause) {
    if (errnoCode(cause) === "SQLITE_FULL") throw cause;
    throw damagedBackupError(file, `its database: ${errorMessage(cause)}`, cause);
  } finally {
    database?.close();
  }
}

/** `hasBegunWriting` is false while the file is only being checked. */
function explainFailure(error: unknown, options: RestoreOptions, hasBegunWriting: boolean): unknown {
  if (hasErrnoCode(error, "EACCES", "EPERM") && process.getuid?.() !== 0) return needsRoot(options, error);
  // On a full disk, SQLite and `sync` fail without saying why, and the backup must not be taken for damaged.
  const mayBeFull = hasBegunWriting && hasCode(toAgentboxError(error), "internal", "invalid_state");
  return mayBeFull && isDiskFull(options.dataDir) ? diskFullError(error) : error;
}

/** Restores a backup into `dataDir`. Nothing there changes until the whole file has been checked and unpacked. */
export async function restoreBackup(options: RestoreOptions): Promise<{ manifest: Manifest; replaced?: string }> {
  const { dataDir, file, signal } = options;
  const layout = dataDirLayout(dataDir);
  const undo: (() => void)[] = [];
  try {
    assertNotAPipe(file);
    for (const release of lockProcesses(dataDir, layout)) release();
    assertMayReplace(layout, options);
    const contents = await checkBackup(file, signal);
    const { manifest, bytes } = contents;
    const service = chooseAccount(options, contents);
    assertMayChangeOwner(layout, service);
    const { freeBytes } = diskSpace(nearestExistingPath(dataDir));
    if (bytes > freeBytes) {
      const sentence = `The backup needs ${formatBytes(bytes)}, and the disk of ${dataDir} has ${formatBytes(freeBytes)} free; free some space, or choose another data_dir.`;
      throw new AgentboxError("disk_full", sentence);
    }

    makeDataDir(dataDir, service);
    undo.push(await acquireBackupLock(layout, service));
    // A restore that was killed leaves its folder.
    for (const name of readdirSync(dataDir).filter((each) => each.startsWith(UNPACK_PREFIX)))
      rmSync(join(dataDir, name), { recursive: true });
    const unpacked = mkdtempSync(join(dataDir, UNPACK_PREFIX));
    undo.push(() => rmSync(unpacked, { recursive: true, force: true }));
    await unpackArchive(file, unpacked, mapOwners(options, manifest, service), signal);
    adaptDatabase(unpacked, options, manifest);
    // The units and Compose hide these folders from one another, so all must exist.
    for (const [name, mode] of BACKED_UP_FOLDER_MODES) giveTo(service, ensureDir(join(unpacked, name), mode));
    // One sync of the file system is far quicker than one for each file.
    execFileSync("sync", ["--file-system", unpacked]);

    // A daemon may have started meanwhile.
    undo.push(...lockProcesses(dataDir, layout), ...lockProcesses(unpacked, layout, service));
    assertMayReplace(layout, options);
    signal.throwIfAborted();
    const replaced = replaceDataDirState(layout, unpacked);
    // `run` stays, since it holds only sockets.
    for (const dir of [dataDir, layout.controlDir].filter((path) => existsSync(path))) giveTo(service, dir);
    return { manifest, replaced };
  } catch (error) {
    throw explainFailure(error, options, undo.length > 0);
  } finally {
    for (const step of undo.toReversed()) step();
  }
}
