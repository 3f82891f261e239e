import { existsSync, lstatSync, mkdtempSync, readdirSync, renameSync, rmSync } from "node:fs";
import { join } from "node:path";
import type { DataDirLayout } from "../config/data-dir-layout.js";
import { AgentboxError, hasCode, toAgentboxError } from "../contract/errors.js";
import { readdirIfPresent } from "../helper/fs-and-paths.js";
import { restoreMarkerFile } from "../service/backup-markers.js";
import { errorMessage } from "../util/errors.js";
import { syncDir, writeFileDurably } from "../util/files.js";
import { BACKED_UP_FOLDER_MODES } from "./archive-format.js";

/** Weights take hours to download, and belong to no task. */
const MODEL_CACHE = "launcher/model-cache";

/** Whether data_dir has more than the empty folders that an install makes, and the processes' locks. */
export function dataDirHasState({ dataDir }: DataDirLayout): boolean {
  return [...BACKED_UP_FOLDER_MODES.keys()].some((folder) =>
    readdirIfPresent(join(dataDir, folder)).some((name) => name !== "lock" && `${folder}/${name}` !== MODEL_CACHE),
  );
}

/** Puts the folders in `unpacked` into data_dir. Returns the folder that the earlier state went to, if there was any. */
export function replaceDataDirState(layout: DataDirLayout, unpacked: string): string | undefined {
  const { dataDir } = layout;
  const hadState = dataDirHasState(layout);
  const aside = mkdtempSync(join(dataDir, `replaced-${new Date().toISOString().slice(0, 10)}-`));
  const isPresent = (path: string): boolean => lstatSync(join(dataDir, path), { throwIfNoEntry: false }) !== undefined;
  const moves = (from: string, to: string, paths: string[]): [string, string][] =>
    paths.map((path) => [join(from, path), join(to, path)]);
  const planned = [
    // An agent that still runs has a folder in `sockets`, through which it must not spend from the restored budgets.
    ...moves(dataDir, aside, [...BACKED_UP_FOLDER_MODES.keys(), "sockets"].filter(isPresent)),
    ...moves(unpacked, dataDir, readdirSync(unpacked)),
    ...moves(aside, dataDir, [MODEL_CACHE].filter(isPresent)),
  ];

  const marker = restoreMarkerFile(layout);
  const wasHalfRestored = existsSync(marker);
  const made: [string, string][] = [];
  try {
    writeFileDurably(marker, "", 0o644);
    for (const move of planned) {
      renameSync(...move);
      made.push(move);
    }
  } catch (cause) {
    for (const [from, to] of made.toReversed()) renameSync(to, from);
    rmSync(aside, { recursive: true });
    if (!wasHalfRestored) rmSync(marker, { force: true });
    if (hasCode(toAgentboxError(cause), "disk_full")) throw cause;
    const sentence = `The folders of ${dataDir} cannot be replaced (${errorMessage(cause)}), so nothing was restored; if one is a mount point, unmount it.`;
    throw new AgentboxError("invalid_state", sentence, { cause });
  }
  for (const dir of [aside, dataDir]) syncDir(dir);
  rmSync(marker);
  syncDir(dataDir);
  if (hadState) return aside;
  rmSync(aside, { recursive: true });
  return undefined;
}
