import { createHash, randomBytes } from "node:crypto";
import { mkdirSync, readdirSync, readFileSync, renameSync, rmSync, statSync, utimesSync, writeFileSync } from "node:fs";
import { uptime } from "node:os";
import { join } from "node:path";
import type { PackedRefs } from "../../helper/git/packed-refs.js";
import { ensureDir, writeFileDurably } from "../../util/files.js";
import type { CopiedCommit } from "./object-store.js";
import { linkPacks, listPackFiles } from "./pack-files.js";

const MAX_IDLE_WORKSPACES = 4;
/** Each new commit adds a pack, and git slows down with many. The copy is then made afresh. */
const MAX_PACK_FILES = 128;
/** Beside a shadow's packs and not in its record, since every eviction reads all records. */
const REFS_FILE = "refs.json";

/** A branch's newest commit, as packs. */
export interface CachedPacks extends CopiedCommit {
  commit: string;
  /** Of the repository's refs when it was made. */
  refsDigest: string;
}

/** A shadow as the cache gives it out. `packs` is valid until the caller next awaits. */
export interface FoundPacks extends CachedPacks {
  packs: string;
  refs: PackedRefs;
}

/** A workspace that has been reset and waits for a task. */
export interface IdleWorkspace {
  commit: string;
  /** The environment that its file times were set for. */
  environment?: string | undefined;
  /** Whether it lacks nothing that a later copy of the same commit could have. */
  complete: boolean;
  /** Whether its `.git` has a `shallow` file. */
  shallow: boolean;
  /** The `core.abbrev` in its `.git`. */
  abbrev?: number | undefined;
}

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
  return createHash("sha256")
    .update(JSON.stringify([user, commonDir, branch]))
    .digest("hex")
    .slice(0, 32);
}

/**
 * Shadows and idle workspaces. What a task uses has left the cache, a workspace by being moved and packs by being linked,
 * so any entry can go at any time. An entry is a folder that counts only while it has its record, and every change is
 * synchronous: a folder without one is rubbish, be it from an eviction or a crash.
 */
export class RepositoryCache {
  readonly #root: string;
  readonly #maxBytes: number;

  constructor(root: string, maxBytes: number) {
    this.#root = root;
    this.#maxBytes = maxBytes;
  }

  shadow(key: string): FoundPacks | undefined {
    const [entry] = this.#find("shadow", key);
    // One with no digest is from an earlier release, which copied only recent history.
    if (!entry?.value.refsDigest || listPackFiles(join(entry.dir, "data")).length > MAX_PACK_FILES) return undefined;
    utimesSync(join(entry.dir, "record"), new Date(), new Date());
    const packs = join(entry.dir, "data");
    return { ...entry.value, packs, refs: JSON.parse(readFileSync(join(packs, REFS_FILE), "utf8")) };
  }

  putPacks(key: string, shadow: CachedPacks, packs: string, refs: PackedRefs): void {
    for (const old of this.#find("shadow", key)) this.#drop(old);
    this.#add("shadow", key, shadow, (data) => {
      writeFileSync(join(ensureDir(data, 0o700), REFS_FILE), JSON.stringify(refs));
      return linkPacks(packs, data) + refs.packed.length;
    });
  }

  /** Moves an idle workspace to `runDir`, which must not exist. One that `suits` is preferred. */
  takeWorkspace(key: string, runDir: string, suits: (idle: IdleWorkspace) => boolean): IdleWorkspace | undefined {
    const idle = this.#find("workspace", key);
    const entry = idle.find(({ value }) => suits(value)) ?? idle[0];
    if (!entry) return undefined;
    this.#drop(entry);
    renameSync(join(entry.dir, "data"), runDir);
    rmSync(entry.dir, { recursive: true });
    return entry.value;
  }

  hasWorkspace(key: string): boolean {
    return this.#find("workspace", key).length > 0;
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

  /** Drops the entries that were used longest ago until the rest fit, and gives the folders to remove. */
  evict(): string[] {
    const kept = new Set<string>();
    let room = this.#maxBytes;
    for (const entry of this.#entries("")) {
      if (entry.bytes > room) {
        this.#drop(entry);
      } else {
        room -= entry.bytes;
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
      return usedAt === undefined || usedAt < bootedAt
        ? []
        : [{ ...JSON.parse(readFileSync(record, "utf8")), dir, usedAt }];
    });
    return entries.sort((a, b) => b.usedAt - a.usedAt);
  }
}
