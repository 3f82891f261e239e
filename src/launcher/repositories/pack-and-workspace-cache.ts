import { randomBytes } from "node:crypto";
import {
  copyFileSync,
  existsSync,
  linkSync,
  lstatSync,
  mkdirSync,
  readdirSync,
  readFileSync,
  renameSync,
  rmSync,
  statSync,
  utimesSync,
  writeFileSync,
} from "node:fs";
import { uptime } from "node:os";
import { dirname, join } from "node:path";
import type { Logger } from "pino";
import type { PackedRefs } from "../../helper/git/packed-refs.js";
import { sha256OfJson } from "../../util/digest.js";
import { ensureDir, writeFileDurably } from "../../util/files.js";
import { KeyedMutex } from "../../util/keyed-mutex.js";
import type { GitStepRunner } from "./git-operation-interfaces.js";
import type { CopiedCommitInfo } from "./object-store.js";

/** Each index comes after its pack, because git treats a pack as complete once it sees the index. */
function listPackFiles(dir: string): string[] {
  const names = readdirSync(dir).filter((name) => /^pack-[0-9a-f]+\.(pack|idx)$/.test(name));
  return names.sort((a, b) => Number(a.endsWith(".idx")) - Number(b.endsWith(".idx")));
}

/** Adds one folder's packs to another, and gives their size. A pack never changes, so a hard link is enough. */
export function linkPacks(from: string, to: string): number {
  let bytes = 0;
  for (const name of listPackFiles(from)) {
    const [source, target] = [join(from, name), join(to, name)];
    const stats = lstatSync(source);
    if (!stats.isFile()) continue;
    bytes += stats.size;
    if (existsSync(target)) continue;
    try {
      linkSync(source, target);
    } catch {
      copyFileSync(source, `${target}.part`);
      renameSync(`${target}.part`, target);
    }
  }
  return bytes;
}

const MAX_IDLE_WORKSPACES = 4;
/** Each new commit adds a pack, and git slows down with many. The copy is then made afresh. */
const MAX_PACK_FILES = 128;
/** It is beside the packs instead of in their record, because every eviction reads all records. */
const REFS_FILE = "refs.json";

/** A branch's newest commit, as packs. */
interface CachedPacks extends CopiedCommitInfo {
  commit: string;
  /** A digest of the repository's refs when the copy was made. */
  refsDigest: string;
}

/** Cached packs with their folder, which is valid only until the caller next awaits. */
export interface PackCacheHit extends CachedPacks {
  packDir: string;
  refs: PackedRefs;
}

/** A workspace that has been reset and waits for a task. */
export interface IdleWorkspace {
  commit: string;
  /** The environment that its file times were set for. */
  environment?: string | undefined;
  /** Whether it has all the LFS files and submodules of its commit. */
  complete: boolean;
  /** Whether its `.git` has a `shallow` file. */
  shallow: boolean;
  /** The `core.abbrev` in its `.git`. */
  abbrev?: number | undefined;
}

/** The keys are part of the entries' folder names. */
interface Contents {
  shadow: CachedPacks;
  workspace: IdleWorkspace;
}

interface Entry<T> {
  dir: string;
  bytes: number;
  usedAt: number;
  value: T;
}

/** Nothing is ever shared between two keys. */
export function repositoryCacheKey(user: string, commonDir: string, branch: string): string {
  return sha256OfJson(user, commonDir, branch).slice(0, 32);
}

/**
 * Caches packs and idle workspaces. A task takes a workspace by moving it and packs by linking them, so any entry can
 * be evicted at any time. An entry is a folder with a `record` file, and every change is synchronous. So a folder
 * without a record was evicted or left by a crash, and can be removed.
 */
export class RepositoryCache {
  readonly #root: string;
  readonly #maxBytes: number;
  readonly #steps: Pick<GitStepRunner, "removeFolders">;
  readonly #log: Logger;
  readonly #mutex = new KeyedMutex();

  constructor(root: string, maxBytes: number, steps: Pick<GitStepRunner, "removeFolders">, log: Logger) {
    this.#steps = steps;
    this.#log = log;
    this.#root = root;
    this.#maxBytes = maxBytes;
  }

  findPacks(key: string): PackCacheHit | undefined {
    const [entry] = this.#find("shadow", key);
    // One with no digest is from an earlier release, which copied only recent history.
    if (!entry?.value.refsDigest || listPackFiles(join(entry.dir, "data")).length > MAX_PACK_FILES) return undefined;
    utimesSync(join(entry.dir, "record"), new Date(), new Date());
    const packDir = join(entry.dir, "data");
    return { ...entry.value, packDir, refs: JSON.parse(readFileSync(join(packDir, REFS_FILE), "utf8")) };
  }

  putPacks(key: string, packs: CachedPacks, packDir: string, refs: PackedRefs): void {
    for (const old of this.#find("shadow", key)) this.#drop(old);
    this.#add("shadow", key, packs, (data) => {
      writeFileSync(join(ensureDir(data, 0o700), REFS_FILE), JSON.stringify(refs));
      return linkPacks(packDir, data) + refs.packed.length;
    });
  }

  /** Moves an idle workspace to `runDir`, which must not exist. */
  takeWorkspace(key: string, runDir: string, isPreferred: (idle: IdleWorkspace) => boolean): IdleWorkspace | undefined {
    const idle = this.#find("workspace", key);
    const entry = idle.find(({ value }) => isPreferred(value)) ?? idle[0];
    if (!entry) return undefined;
    ensureDir(dirname(runDir), 0o700);
    this.#drop(entry);
    renameSync(join(entry.dir, "data"), runDir);
    rmSync(entry.dir, { recursive: true });
    return entry.value;
  }

  wantsWorkspace(key: string): boolean {
    return this.#find("workspace", key).length < MAX_IDLE_WORKSPACES;
  }

  putWorkspace(key: string, idle: IdleWorkspace, runDir: string, bytes: number): void {
    this.#add("workspace", key, idle, (data) => {
      renameSync(runDir, data);
      return bytes;
    });
  }

  /** Nobody waits for this. Whatever one attempt leaves, the next one removes. */
  trimInBackground(): void {
    this.#mutex
      .run("trim", () => this.#steps.removeFolders("cache", this.evict()))
      .catch((err: unknown) => this.#log.warn({ err }, "the repository cache was not trimmed"));
  }

  /** Removes the entries that were used longest ago until they add up to `bytes`, and gives their size. */
  shrink(bytes: number, dryRun: boolean): Promise<number> {
    return this.#mutex.run("trim", async () => {
      let freed = 0;
      for (const entry of this.#entries("").reverse()) {
        if (freed >= bytes) break;
        freed += entry.bytes;
        if (!dryRun) this.#drop(entry);
      }
      if (!dryRun) await this.#steps.removeFolders("cache", this.evict());
      return freed;
    });
  }

  /** Drops the entries that were used longest ago until the rest fit, and gives the folders to remove. */
  evict(): string[] {
    const kept = new Set<string>();
    let freeBytes = this.#maxBytes;
    for (const entry of this.#entries("")) {
      if (entry.bytes > freeBytes) {
        this.#drop(entry);
      } else {
        freeBytes -= entry.bytes;
        kept.add(entry.dir);
      }
    }
    return this.#folders("").filter((dir) => !kept.has(dir));
  }

  #add<K extends keyof Contents>(kind: K, key: string, value: Contents[K], fill: (data: string) => number): void {
    const dir = join(ensureDir(this.#root, 0o700), `${key}-${kind}-${randomBytes(6).toString("hex")}`);
    mkdirSync(dir, 0o700);
    writeFileDurably(join(dir, "record"), JSON.stringify({ bytes: fill(join(dir, "data")), value }));
  }

  #drop({ dir }: Entry<unknown>): void {
    rmSync(join(dir, "record"));
  }

  #find<K extends keyof Contents>(kind: K, key: string): Entry<Contents[K]>[] {
    return this.#entries(`${key}-${kind}-`) as Entry<Contents[K]>[];
  }

  #folders(prefix: string): string[] {
    const names = readdirSync(ensureDir(this.#root, 0o700));
    return names.filter((name) => name.startsWith(prefix)).map((name) => join(this.#root, name));
  }

  /** Most recently used first. Files are not flushed, so those from before the machine started may be damaged. */
  #entries(prefix: string): Entry<unknown>[] {
    const bootedAt = Date.now() - uptime() * 1000;
    const entries = this.#folders(prefix).flatMap((dir) => {
      const record = join(dir, "record");
      const usedAt = statSync(record, { throwIfNoEntry: false })?.mtimeMs;
      if (usedAt === undefined || usedAt < bootedAt) return [];
      return { ...JSON.parse(readFileSync(record, "utf8")), dir, usedAt };
    });
    return entries.sort((a, b) => b.usedAt - a.usedAt);
  }
}
