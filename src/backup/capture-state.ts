import { closeSync, constants, fstatSync, openSync, rmSync, type Stats, statSync } from "node:fs";
import { basename, join } from "node:path";
import type { DataDirLayout } from "../config/data-dir-layout.js";
import { AgentboxError } from "../contract/errors.js";
import { invocationIdSchema } from "../contract/identifiers.js";
import { listLogFiles } from "../delegation-log/files.js";
import { readdirIfPresent } from "../helper/fs-and-paths.js";
import { DatabaseFile } from "../server/store/database-file.js";
import { MIGRATIONS } from "../server/store/migrations.js";
import { errnoCode, errorMessage } from "../util/errors.js";
import { DATABASE_PATH } from "./archive-format.js";
import type { StateAtBackupTime } from "./select-files.js";

const MAX_TRIES = 20;

/** A file that stays readable though it is rotated or removed. `stats.size` is how much of it belongs to the backup. */
export interface OpenFile {
  fd: number;
  stats: Stats;
}

/** The database, the log and the budget journals, as they agree with one another. */
export interface CapturedState extends StateAtBackupTime {
  database: DatabaseFile;
  /** By their paths in data_dir. */
  files: Map<string, OpenFile>;
  close(): void;
}

function openIfPresent(files: Map<string, OpenFile>, dataDir: string, path: string): void {
  if (files.has(path)) return;
  try {
    const fd = openSync(join(dataDir, path), constants.O_RDONLY | constants.O_NOFOLLOW | constants.O_NONBLOCK);
    files.set(path, { fd, stats: fstatSync(fd) });
  } catch (error) {
    if (errnoCode(error) !== "ENOENT") throw error;
  }
}

function listJournalled(layout: DataDirLayout): string[] {
  const ids = readdirIfPresent(layout.privateDir("gateway")).map((name) => /^(.*)\.jsonl$/.exec(name)?.[1] ?? "");
  return ids.filter((id) => invocationIdSchema.safeParse(id).success);
}

/** Undefined if the log was written or rotated in the instant between opening it and beginning the copy. */
function tryCapture(layout: DataDirLayout, live: DatabaseFile, copyPath: string): CapturedState | undefined {
  const files = new Map<string, OpenFile>();
  const journalled = new Set<string>();
  const journalPath = (id: string): string => `gateway/${id}.jsonl`;
  const openJournals = (): void => {
    for (const id of listJournalled(layout)) {
      openIfPresent(files, layout.dataDir, journalPath(id));
      if (files.has(journalPath(id))) journalled.add(id);
    }
  };
  const listLogs = (): string[] => listLogFiles(layout.logsDir).map(({ path }) => `logs/${basename(path)}`);
  const inodeOf = (path: string): number | undefined =>
    statSync(join(layout.dataDir, path), { throwIfNoEntry: false })?.ino;

  rmSync(copyPath, { force: true });
  // A task may end, and its journal go, while the database is copied.
  openJournals();
  const written = live.countWrittenLogLines();
  for (const path of listLogs()) openIfPresent(files, layout.dataDir, path);
  const wasRotated = listLogs().some((path) => files.get(path)?.stats.ino !== inodeOf(path));
  const at = Date.now();
  live.copyTo(copyPath);
  const database = new DatabaseFile(copyPath);
  const close = (): void => {
    database.close();
    for (const { fd } of files.values()) closeSync(fd);
  };
  if (wasRotated || database.countWrittenLogLines() !== written) return void close();

  // A journal is read as late as possible, so that it has all the spending that the database knows of.
  openJournals();
  for (const file of [...journalled].map((id) => files.get(journalPath(id)) as OpenFile))
    file.stats = fstatSync(file.fd);
  const fd = openSync(copyPath, "r");
  const { uid, gid } = statSync(join(layout.dataDir, DATABASE_PATH));
  files.set(DATABASE_PATH, { fd, stats: Object.assign(fstatSync(fd), { uid, gid, mode: 0o600 }) });
  return { at, database, journalled, files, close };
}

/**
 * Copies the database to `copyPath` beside a running server. The log is cut where it stood at that moment: a line that
 * is still in the copy's outbox is appended after a restore, unless it is there already.
 */
export function captureState(layout: DataDirLayout, copyPath: string): CapturedState {
  const path = join(layout.dataDir, DATABASE_PATH);
  const live = new DatabaseFile(path);
  try {
    if (live.format() > MIGRATIONS.length) {
      const sentence = `${path} is from a newer agentbox than this one; back it up with that version.`;
      throw new AgentboxError("invalid_state", sentence);
    }
    for (let tries = 0; tries < MAX_TRIES; tries++) {
      const state = tryCapture(layout, live, copyPath);
      if (state) return state;
    }
  } catch (cause) {
    if (!errnoCode(cause)?.startsWith("SQLITE_") || errnoCode(cause) === "SQLITE_FULL") throw cause;
    const sentence = `The state database ${path} cannot be copied (${errorMessage(cause)}); check the disk.`;
    throw new AgentboxError("invalid_state", sentence, { cause });
  } finally {
    live.close();
  }
  throw new AgentboxError("wrong_state", "The log changed whenever the database was copied; try again.");
}
