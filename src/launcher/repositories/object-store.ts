import { existsSync, readdirSync, rmSync } from "node:fs";
import { join } from "node:path";
import type { DataDirLayout } from "../../config/data-dir-layout.js";
import { AgentboxError } from "../../contract/errors.js";
import type { CollectedChanges, ConversationRef } from "../../contract/internal/launcher-api.js";
import type { Warning } from "../../contract/public/results.js";
import { EMPTY_PACKED_REFS, type PackedRefs } from "../../helper/git/packed-refs.js";
import type { LfsBlobsByPointer, ObjectStorePaths } from "../../helper/step-types.js";
import { ensureDir, readJsonIfExists, writeFileDurably } from "../../util/files.js";
import type { StepMount } from "./git-operation-interfaces.js";

/** `copied` is written by steps that run as the user, and `collected` by steps that run as the sandbox's uid. */
const PARTS = ["copied", "collected"] as const;
type Part = (typeof PARTS)[number];

/** Where steps see a part of the object store. Sandboxes use the same path, because a workspace's `.git` names it. */
export function objectStoreMountPath(part: Part): string {
  return `/.agentbox/objects/${part}`;
}

/** What is known of a commit that was copied from the repository. */
export interface CopiedCommitInfo {
  warnings: Warning[];
  shallow: string[];
  lfs: LfsBlobsByPointer;
}

/** `base` is the copied commit that a collected one was built on. */
type CommitRecord = Pick<CopiedCommitInfo, "warnings"> & Partial<CopiedCommitInfo> & { base?: string };

/** A copy may lack LFS files or submodules, which the user may have fetched since. */
export function hasAllLfsAndSubmodules({ warnings }: CommitRecord): boolean {
  return warnings.every(({ code }) => code === "filters");
}

/** The cache key for a conversation's used workspaces, and the user's commit to reset them to, if it has one. */
interface ResetTarget {
  key: string;
  commit: string | undefined;
  complete: boolean;
}

/** The names in a folder that are run ids or commit ids. */
export function listHexNames(dir: string): string[] {
  return existsSync(dir) ? readdirSync(dir).filter((name) => /^[0-9a-f]+$/.test(name)) : [];
}

/**
 * A conversation's git objects, and the launcher's records of the commits among them. The records are outside the
 * folders that steps can write, so this never reads anything that a step or an agent wrote.
 */
export class ConversationObjectStore {
  /** The conversation's folder. An executor may keep its own files here too. */
  readonly dir: string;
  readonly #handle: string;
  readonly #records: string;

  constructor(layout: DataDirLayout, { user, handle }: ConversationRef) {
    this.dir = join(layout.privateDir("launcher"), "conversations", user, handle);
    this.#handle = handle;
    this.#records = join(this.dir, "commits");
  }

  share(part: Part, writable: boolean): StepMount {
    const source = ensureDir(join(this.dir, "objects", part), 0o755);
    // Any uid that is given the folder can write to it. Its parents keep everyone else out.
    ensureDir(join(source, "pack"), 0o777);
    return { source, target: objectStoreMountPath(part), writable };
  }

  shareAll(writable?: Part): StepMount[] {
    return PARTS.map((part) => this.share(part, part === writable));
  }

  /** The results of other attempts are in `collected`, so an empty folder takes the place that a `.git` names. */
  shareWithoutResults(): StepMount[] {
    const empty = ensureDir(join(this.dir, "objects", "empty"), 0o755);
    return [this.share("copied", false), { source: empty, target: objectStoreMountPath("collected") }];
  }

  copiedPackDir(): string {
    return join(this.share("copied", false).source, "pack");
  }

  /** The object store as a step's request describes it. */
  describe(): ObjectStorePaths {
    const bases = listHexNames(join(this.#records, "copied"));
    const copies = bases.map((commit) => ({ shallow: [commit], lfs: {}, ...this.findCommit(commit) }));
    return {
      objects: PARTS.map(objectStoreMountPath),
      results: objectStoreMountPath("collected"),
      bases,
      shallow: [...new Set(copies.flatMap(({ shallow }) => shallow))],
      lfs: Object.assign({}, ...copies.map(({ lfs }) => lfs)),
    };
  }

  recordCommit(part: Part, commit: string, record: CommitRecord): void {
    this.#write(part, commit, record);
  }

  /** Records the commits that a collection made on top of `parent`. */
  recordCollected(parent: string, collected: CollectedChanges): void {
    const base = this.findBase(parent);
    for (const { commit } of [collected, ...(collected.extra_work ?? [])]) {
      if (commit) this.recordCommit("collected", commit, { warnings: [], base });
    }
  }

  findCommit(commit: string): CommitRecord | undefined {
    return PARTS.map((part) => readJsonIfExists<CommitRecord>(join(this.#records, part, commit))).find(Boolean);
  }

  requireCommit(commit: string): CommitRecord {
    const record = this.findCommit(commit);
    if (!record) throw new AgentboxError("wrong_state", `${this.#handle} has no commit ${commit}.`);
    return record;
  }

  /** The copied commit that this one is, or was built on. */
  findBase(commit: string): string {
    return this.findCommit(commit)?.base ?? commit;
  }

  /** The copied commits beneath a collected one, or all if an older release did not record that. None for a copied one. */
  findCopiedBeneath(commit: string): string[] {
    const copied = listHexNames(join(this.#records, "copied"));
    if (copied.includes(commit)) return [];
    const base = this.findBase(commit);
    return copied.includes(base) ? [base] : copied;
  }

  /** There may be thousands of refs, so they are kept out of the commit's record, which is read often. */
  recordRefs(base: string, refs: PackedRefs): void {
    this.#write("refs", base, refs);
  }

  /** The tags and branches for a workspace at this commit. A copy made by an earlier release has none. */
  readRefs(commit: string): PackedRefs {
    return readJsonIfExists(join(this.#records, "refs", this.findBase(commit))) ?? EMPTY_PACKED_REFS;
  }

  recordResetTarget(target: ResetTarget): void {
    this.#write(".", "home", target);
  }

  readResetTarget(): ResetTarget | undefined {
    return readJsonIfExists(join(this.#records, "home"));
  }

  forgetCommits(): void {
    rmSync(this.#records, { recursive: true, force: true });
  }

  #write(folder: string, name: string, record: object): void {
    writeFileDurably(join(ensureDir(join(this.#records, folder), 0o700), name), JSON.stringify(record));
  }
}
