import { createReadStream, createWriteStream, existsSync, readdirSync, renameSync, rmSync } from "node:fs";
import { basename, join } from "node:path";
import type { Readable } from "node:stream";
import { pipeline } from "node:stream/promises";
import { pack } from "tar-fs";
import { extract } from "tar-stream";
import { VOLUME_PATHS } from "../../../helper/pod/pod-paths.js";
import type { ObjectStorePaths } from "../../../helper/step-types.js";
import { syncDir } from "../../../util/files.js";
import type { ConversationObjectStore } from "../../repositories/object-store.js";
import { downloadArchive } from "./environment-and-session-archives.js";
import type { PodCommands } from "./pod-commands.js";

const PARTS = ["copied", "collected"] as const;
const PACK_FILE = /^pack-[0-9a-f]{40,64}\.(pack|idx|rev)$/;

export const PATCH_FILES = ["diff", "binary-diff", "branch-diff", "branch-binary-diff"] as const;

/** The object store as a step on a run's volume sees it. A collection's new packs go to a folder of their own. */
export function objectStorePathsOnVolume(objects: ConversationObjectStore): ObjectStorePaths {
  return {
    ...objects.describe(),
    objects: PARTS.map((part) => `${VOLUME_PATHS.objects}/${part}`),
    results: VOLUME_PATHS.results,
  };
}

/** The conversation's packs as a tar archive. Another step may be writing a temporary file beside them. */
export function tarObjectStore(objects: ConversationObjectStore): Readable {
  const entries = PARTS.flatMap((part) =>
    readdirSync(join(objects.share(part, false).source, "pack"))
      .filter((name) => PACK_FILE.test(name))
      .map((name) => `${part}/pack/${name}`),
  );
  // An empty list would mean the whole folder.
  return pack(join(objects.dir, "objects"), {
    entries: entries.length > 0 ? entries : ["copied"],
  }) as unknown as Readable;
}

/** Unpacks only the files that a collection writes, whatever else the archive holds. */
async function extractResults(archive: string, dir: string): Promise<void> {
  const entries = extract();
  const write = async (): Promise<void> => {
    for await (const entry of entries) {
      const name = basename(entry.header.name);
      const isWanted =
        entry.header.type === "file" && (PACK_FILE.test(name) || PATCH_FILES.some((each) => each === name));
      if (isWanted) await pipeline(entry, createWriteStream(join(dir, name), { mode: 0o644, flush: true }));
      else entry.resume();
    }
  };
  await Promise.all([pipeline(createReadStream(archive), entries), write()]);
}

/** Copies a collection's packs and patches from the volume into an empty folder. */
export async function downloadResults(commands: PodCommands, dir: string, maxBytes: number): Promise<void> {
  const archive = join(dir, "results.tar");
  await downloadArchive(commands, VOLUME_PATHS.results, archive, { maxBytes, sparse: false });
  await extractResults(archive, dir);
  rmSync(archive);
}

/** Moves the packs of `dir` into the object store. Git sees a pack once it has an index, so those go last. */
export function addCollectedPacks(objects: ConversationObjectStore, dir: string): void {
  const packDir = join(objects.share("collected", true).source, "pack");
  const names = readdirSync(dir).filter((name) => PACK_FILE.test(name));
  for (const name of names.sort((a, b) => Number(a.endsWith(".idx")) - Number(b.endsWith(".idx")))) {
    if (!existsSync(join(packDir, name))) renameSync(join(dir, name), join(packDir, name));
  }
  syncDir(packDir);
}
