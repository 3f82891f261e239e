import type { ErrorCode } from "../contract/errors.js";
import type { Manifests } from "../contract/internal/environment-api.js";
import type { CollectedChanges, CommitFile, Repository } from "../contract/internal/launcher-api.js";
import type { Warning } from "../contract/public/results.js";
import type { PackedRefs } from "./git/packed-refs.js";

/** A folder of `repos_root` as configured, and where it really is. The two differ when a symlink leads there. */
export interface AllowedFolder {
  path: string;
  real: string;
}

/** By the blob of an LFS pointer, the blob that holds the file. */
export type LfsBlobsByPointer = Record<string, string | undefined>;

/** A conversation's objects. Each store is a git object folder that holds only packs. */
export interface ObjectStores {
  /** Every store that may be read, `results` among them. */
  objects: string[];
  /** Where collected commits go. */
  results: string;
  /** The commits that were copied from the repository. */
  bases: string[];
  /** Where their history ends. */
  shallow: string[];
  lfs: LfsBlobsByPointer;
}

export interface RepositoryRequest {
  roots: AllowedFolder[];
  repository: Repository;
}

export interface RepositoryWriteRequest extends RepositoryRequest {
  /** A writable mount of the repository's common dir. */
  writable: string;
}

/** What each step takes and gives. Paths are as the helper sees them. */
export interface StepSignatures {
  resolve: {
    request: {
      roots: AllowedFolder[];
      path: string;
      ref?: string | undefined;
      branch?: string | undefined;
      files?: string[] | undefined;
    };
    result: {
      repository: Repository;
      files?: Record<string, CommitFile> | undefined;
      commit: string;
      head: string;
      head_branch: string;
      manifests?: { head: Manifests; pinned: Manifests } | undefined;
      borrows_from: string[];
      /** As `refsDigest` of a snapshot made now. */
      refs_digest: string;
      branch_tip?: string | undefined;
      branch_prefix: "agent/" | "agent-";
      warnings: Warning[];
    };
  };
  snapshot: {
    request: RepositoryRequest & {
      commit: string;
      into: string;
      /** An earlier copy. With `usedCache`, only what it lacks was put `into` the store. */
      cached?: { commit: string; objects: string; shallow: string[]; lfs: LfsBlobsByPointer } | undefined;
    };
    result: {
      warnings: Warning[];
      shallow: string[];
      lfs: LfsBlobsByPointer;
      refs: PackedRefs;
      refsDigest: string;
      usedCache: boolean;
    };
  };
  capture: {
    request: RepositoryRequest & { parent: string; into: string; maxFileBytes: number };
    result: { commit: string; manifests?: { head: Manifests; pinned: Manifests } | undefined; warnings: Warning[] };
  };
  checkout: {
    request: {
      store: ObjectStores;
      runDir: string;
      commit: string;
      refs?: PackedRefs | undefined;
      branch?: string | undefined;
      /** The run folder of the set-up whose files the workspace will be laid over, or `runDir` for a set-up's own. */
      setupDir?: string | undefined;
      /** `runDir` holds a whole earlier checkout, whatever was done to its workspace since. */
      reuse?: boolean;
      /** Nobody waits, so the next collection is made cheap and `bytes` is measured. */
      inBackground?: boolean;
    };
    result: { files: number; bytes: number };
  };
  collect: {
    request: {
      store: ObjectStores;
      runDir: string;
      parent: string;
      since?: string | undefined;
      protect?: string[] | undefined;
      setupDir?: string | undefined;
      message: string;
      date: number;
      maxFileBytes: number;
      patchFile: string;
      /** Gets the patch with the content of binary files, or nothing if none changed. */
      binaryPatchFile?: string;
      maxPatchBytes: number;
    };
    result: CollectedChanges;
  };
  measure: {
    request: { runDir: string; others: string[] };
    result: { bytes: number };
  };
  deliver: {
    request: RepositoryWriteRequest & {
      store: ObjectStores;
      handle: string;
      commit: string;
      branch: string;
      expected?: string | undefined;
    };
    result: { branch: string; merges_cleanly?: boolean | undefined; warnings: Warning[] };
  };
  "find-conflicts": {
    request: RepositoryRequest & { commits: string[] };
    result: { pairs: [number, number][] };
  };
  "find-merged": {
    request: RepositoryRequest & { before: number };
    result: { branches: string[] };
  };
  edited: {
    request: { dir: string; since: number };
    result: { edited: boolean };
  };
  "delete-branch": {
    request: RepositoryWriteRequest & { branch: string; force: boolean };
    result: { commit?: string };
  };
  "python-env": {
    /** `otherImages` says that the sandbox's Python may differ from the helper's. */
    request: { roots: AllowedFolder[]; path: string; uid: number; otherImages: boolean };
    result: { env: AllowedFolder; interpreter?: AllowedFolder | undefined };
  };
  "hand-back": {
    request: { runDir: string; uid: number; gid: number };
    result: object;
  };
  "save-environment": {
    request: {
      dirs: string[];
      project?: { runDir: string; home: string; commit: string; folders: string[] } | undefined;
    };
    /** `generated` says that set-up left more than dependencies, and `compiled` that some of that is build output. */
    result: { bytes: number; generated: boolean; compiled: boolean; venv?: string | undefined };
  };
  weigh: {
    request: { dir: string };
    result: { bytes: number };
  };
  empty: {
    request: { dirs: string[] };
    result: object;
  };
}

export type StepName = keyof StepSignatures;
export type StepRequest<S extends StepName> = StepSignatures[S]["request"];
export type StepResult<S extends StepName> = StepSignatures[S]["result"];

/** `error` is our own sentence. `detail` is what a program said: untrusted, and only for the operator's log. */
export type StepResponse = { result: unknown } | { error: string; code: ErrorCode; detail?: string };

/** The folder of files inside a run's folder. Only this one is shown to a sandbox. */
export const WORKSPACE_FOLDER = "workspace";
