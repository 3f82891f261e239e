import { existsSync, readdirSync, readFileSync, renameSync, rmSync } from "node:fs";
import { dirname, join } from "node:path";
import type { DataDirLayout } from "../../config/data-dir-layout.js";
import type { Warning } from "../../contract/public/results.js";
import { EMPTY_PACKED_REFS, type PackedRefs } from "../../helper/git/packed-refs.js";
import { type LfsBlobsByPointer, type ObjectStores, WORKSPACE_FOLDER } from "../../helper/step-types.js";
import { ensureDir, readJsonIfExists, syncDir, writeFileDurably } from "../../util/files.js";
import type { Mount } from "../executors/docker/engine/engine.js";

/** Open to whichever uid it is mounted for. Its parents keep everyone else away. */
const LEAF_MODE = 0o777;
const PASS_THROUGH_MODE = 0o711;

/** `copied` is written by the user's helpers, `collected` by those of the sandbox's uid. */
const STORES = ["copied", "collected"] as const;
export type StoreName = (typeof STORES)[number];

/** The same in helpers and sandboxes, since a workspace's `.git` names it. */
export function storeTarget(name: StoreName): string {
  return `/.agentbox/objects/${name}`;
}

export const RUN_DIR = "/.agentbox/run";
const SETUP_DIR = "/.agentbox/setup-run";

/** Holds a folder for each environment, named by the run that built it. */
export function builtEnvironmentsDir(layout: DataDirLayout): string {
  return join(layout.privateDir("launcher"), "environments", "built");
}

/** What is known of a commit that was copied from the repository. */
export interface CopiedCommit {
  warnings: Warning[];
  shallow: string[];
  lfs: LfsBlobsByPointer;
}

/** `base` is the copied commit that a collected one was built on. */
type CommitRecord = Pick<CopiedCommit, "warnings"> & Partial<CopiedCommit> & { base?: string };

/** Whether a copy has all its files. If not, the user may have fetched more of them since. */
export function hasAllFiles({ warnings }: CommitRecord): boolean {
  return warnings.every(({ code }) => code === "filters");
}

/** A conversation's place in the cache, and the user's commit that its workspaces are reset to, if its store has one. */
export interface Home {
  key: string;
  commit: string | undefined;
  complete: boolean;
}

export interface Preparation {
  /** The environment that its file times were set for. */
  environment?: string | undefined;
  reusable: boolean;
}

function idsIn(dir: string): string[] {
  return existsSync(dir) ? readdirSync(dir).filter((name) => /^[0-9a-f]+$/.test(name)) : [];
}

export interface ConversationRef {
  user: string;
  handle: string;
}

/**
 * A conversation's folders on the host, and the launcher's records of what helpers have finished in them.
 * The records lie beside the mounted leaves, never in one, so nothing that a helper or an agent wrote is read here.
 */
export class ConversationFolder {
  readonly dir: string;
  readonly keptDir: string;
  readonly #environments: string;

  constructor(layout: DataDirLayout, { user, handle }: ConversationRef) {
    this.dir = join(layout.privateDir("launcher"), "conversations", user, handle);
    this.keptDir = join(layout.dataDir, "kept", user, handle);
    this.#environments = builtEnvironmentsDir(layout);
  }

  /** Where a set-up's run folder is kept, as a part of its environment. */
  setupDir(environment: string): string {
    return join(this.#environments, environment, "run");
  }

  /** Shows a helper that folder, unless the environment has been evicted. */
  setupMount(environment: string | undefined): Mount | undefined {
    const source = environment && this.setupDir(environment);
    return source && existsSync(source) ? { source, target: SETUP_DIR } : undefined;
  }

  storeMount(name: StoreName, writable: boolean): Mount {
    const source = ensureDir(join(this.dir, "objects", name), 0o755);
    ensureDir(join(source, "pack"), LEAF_MODE);
    return { source, target: storeTarget(name), writable };
  }

  storeMounts(writable?: StoreName): Mount[] {
    return STORES.map((name) => this.storeMount(name, name === writable));
  }

  copiedPacks(): string {
    return join(this.storeMount("copied", false).source, "pack");
  }

  store(): ObjectStores {
    const bases = idsIn(join(this.dir, "commits", "copied"));
    const copies = bases.map((commit) => ({ shallow: [commit], lfs: {}, ...this.findCommit(commit) }));
    return {
      objects: STORES.map(storeTarget),
      results: storeTarget("collected"),
      bases,
      shallow: [...new Set(copies.flatMap(({ shallow }) => shallow))],
      lfs: Object.assign({}, ...copies.map(({ lfs }) => lfs)),
    };
  }

  recordCommit(name: StoreName, commit: string, record: CommitRecord): void {
    writeFileDurably(join(ensureDir(join(this.dir, "commits", name), 0o700), commit), JSON.stringify(record));
  }

  /** What was said of a commit when it entered the store, if it is there. */
  findCommit(commit: string): CommitRecord | undefined {
    return STORES.map((name) => readJsonIfExists<CommitRecord>(join(this.dir, "commits", name, commit))).find(Boolean);
  }

  /** The copied commit that this one is, or was built on. */
  baseOf(commit: string): string {
    return this.findCommit(commit)?.base ?? commit;
  }

  /** Apart from the commit's record, which is read often, since there may be thousands. */
  recordRefs(base: string, refs: PackedRefs): void {
    writeFileDurably(join(ensureDir(join(this.dir, "commits", "refs"), 0o700), base), JSON.stringify(refs));
  }

  /** The tags and branches for a workspace at this commit. A copy made by an earlier release has none. */
  refsOf(commit: string): PackedRefs {
    return readJsonIfExists(join(this.dir, "commits", "refs", this.baseOf(commit))) ?? EMPTY_PACKED_REFS;
  }

  home(): Home | undefined {
    return readJsonIfExists(join(this.dir, "commits", "home"));
  }

  recordHome(home: Home): void {
    writeFileDurably(join(ensureDir(join(this.dir, "commits"), 0o700), "home"), JSON.stringify(home));
  }

  forgetCommits(): void {
    rmSync(join(this.dir, "commits"), { recursive: true, force: true });
  }

  sessionsDir(): string {
    return ensureDir(join(this.dir, "sessions"), 0o700);
  }

  sessionDir(firstRun: string): string {
    return ensureDir(join(this.sessionsDir(), firstRun), LEAF_MODE);
  }

  runs(): string[] {
    return idsIn(join(this.dir, "runs"));
  }

  runDir(run: string): string {
    return join(this.dir, "runs", run);
  }

  makeRunDir(run: string): string {
    return ensureDir(this.runDir(run), LEAF_MODE);
  }

  workspace(run: string): string {
    return join(this.runDir(run), WORKSPACE_FOLDER);
  }

  /** The commit that the run's workspace was checked out from, while that workspace is whole. */
  preparedAt(run: string): string | undefined {
    const record = `${this.runDir(run)}.commit`;
    return existsSync(record) ? readFileSync(record, "utf8") : undefined;
  }

  recordPrepared(run: string, commit: string, preparation: Preparation): void {
    writeFileDurably(`${this.runDir(run)}.preparation`, JSON.stringify(preparation));
    writeFileDurably(`${this.runDir(run)}.commit`, commit);
  }

  preparation(run: string): Preparation {
    return readJsonIfExists(`${this.runDir(run)}.preparation`) ?? { reusable: false };
  }

  forgetPrepared(run: string): void {
    for (const record of ["commit", "preparation"]) rmSync(`${this.runDir(run)}.${record}`, { force: true });
  }

  keptWorkspace(run: string): string | undefined {
    return existsSync(join(this.keptDir, run)) ? join(this.keptDir, run, WORKSPACE_FOLDER) : undefined;
  }

  /** Moves a run's folder to where its user can reach it. The workspace in it must be theirs and private by now. */
  moveToKept(run: string): void {
    const userDir = dirname(this.keptDir);
    for (const dir of [dirname(userDir), userDir, this.keptDir]) ensureDir(dir, PASS_THROUGH_MODE);
    renameSync(ensureDir(this.runDir(run), PASS_THROUGH_MODE), join(this.keptDir, run));
    syncDir(this.keptDir);
  }
}
