import type { ErrorCode } from "../contract/errors.js";
import type { CommitManifests } from "../contract/internal/environment-api.js";
import type { HistoryCallRequest, HistoryCallResponse } from "../contract/internal/git-history-api.js";
import type { Submodule } from "../contract/internal/git-remote-api.js";
import type {
  CollectedChanges,
  FileTextOrProblem,
  LeftBehindAgentCommit,
  ResolvedRepository,
} from "../contract/internal/launcher-api.js";
import type { MergeCallRequest, MergeCallResponse } from "../contract/internal/merge-api.js";
import type { Mirror } from "../contract/internal/mirror-api.js";
import type { BranchStateQuery, CurrentBranchState } from "../contract/public/branches.js";
import type { Warning } from "../contract/public/results.js";
import type { UploadHeader } from "../contract/public/upload-api.js";
import type { PackedRefs } from "./git/packed-refs.js";

/** A folder of `repos_root` as configured, and where it really is. The two differ when a symlink leads there. */
export interface AllowedFolder {
  path: string;
  real: string;
}

/** Maps the blob id of an LFS pointer to the id of the blob with the file's content. */
export type LfsBlobsByPointer = Record<string, string | undefined>;

/** A conversation's git objects. Each object store is a git object folder that holds only packs. */
export interface ObjectStorePaths {
  /** Every object store that may be read, including `results`. */
  objects: string[];
  /** Where collected commits go. */
  results: string;
  /** The commits that were copied from the repository. */
  bases: string[];
  /** The oldest copied commits, as in git's `shallow` file. */
  shallow: string[];
  lfs: LfsBlobsByPointer;
}

export interface RepositoryStepRequest {
  roots: AllowedFolder[];
  repository: ResolvedRepository;
}

export interface RepositoryWriteRequest extends RepositoryStepRequest {
  /** A writable mount of the repository's common dir. */
  writable: string;
}

/** How much a step may add to a mirror, and the error if it needs more. */
export interface MirrorSpaceLimit {
  roomBytes: number;
  noRoom: { code: ErrorCode; message: string };
}

/** A step that reaches a remote repository through the gateway's `socket`. */
export interface RemoteStepRequest {
  gitDir: string;
  socket: string;
  room: MirrorSpaceLimit;
}

export interface NetworkIsolationProbe {
  host: string;
  gatewayPort: number;
  /** The gateway listens here too, so only the NetworkPolicy can make a connection fail. */
  forbiddenPort: number;
  timeoutMs: number;
}

export interface StartScript {
  path: string;
  text: string;
}

/** Each step's request and result. Paths are those inside the container. The names also appear in container labels. */
interface StepSignatures {
  resolve: {
    request: {
      roots: AllowedFolder[];
      path: string;
      ref?: string | undefined;
      branch?: string | undefined;
      files?: string[] | undefined;
      history?: string[] | undefined;
      mirror?: Mirror | undefined;
    };
    result: {
      repository: ResolvedRepository;
      files?: Record<string, FileTextOrProblem> | undefined;
      commit: string;
      head: string;
      head_branch: string;
      manifests?: { head: CommitManifests; pinned: CommitManifests } | undefined;
      folder_id?: string | undefined;
      lacks_history?: boolean | undefined;
      borrows_from: string[];
      /** Equal to the `refsDigest` that a snapshot would have now. */
      refs_digest: string;
      branch_tip?: string | undefined;
      against_branch?: "ahead" | "behind" | undefined;
      branch_prefix: "agent/" | "agent-";
      warnings: Warning[];
    };
  };
  "find-moved": {
    request: { roots: AllowedFolder[]; was: string; folderId: string };
    result: { path?: string };
  };
  snapshot: {
    request: RepositoryStepRequest & {
      commit: string;
      into: string;
      /** An earlier copy. If the result has `usedCache`, `into` holds only the objects that this copy lacks. */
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
    request: RepositoryStepRequest & { parent: string; into: string; maxFileBytes: number };
    result: {
      commit: string;
      manifests?: { head: CommitManifests; pinned: CommitManifests } | undefined;
      warnings: Warning[];
    };
  };
  checkout: {
    request: {
      store: ObjectStorePaths;
      runDir: string;
      commit: string;
      /** If `commit` was collected, the copied commits beneath it. The workspace's `.git` gets what is newer. */
      copiedBeneath?: string[] | undefined;
      refs?: PackedRefs | undefined;
      branch?: string | undefined;
      /** The run folder of the set-up that the workspace will overlay. For a set-up's own checkout it is `runDir`. */
      setupDir?: string | undefined;
      /** `runDir` holds a complete earlier checkout, which an agent may have changed in any way. */
      reuse?: boolean;
      /** No task is waiting for this checkout, so it also measures `bytes`. */
      inBackground?: boolean;
    };
    result: { files: number; bytes: number };
  };
  collect: {
    request: {
      store: ObjectStorePaths;
      runDir: string;
      parent: string;
      since?: string | undefined;
      /** For a follow-up: the task's first base, and where to write the patches since it. */
      branch?: { base: string; userTip?: string | undefined; patchFile: string; binaryPatchFile: string } | undefined;
      merge_parents?: [string, string] | undefined;
      protect?: string[] | undefined;
      checks?: string | undefined;
      setupDir?: string | undefined;
      earlier_extra_work?: LeftBehindAgentCommit[] | undefined;
      message: string;
      date: number;
      discardIgnored?: boolean | undefined;
      maxFileBytes: number;
      patchFile: string;
      /** Gets the patch with the content of binary files, or nothing if none changed. */
      binaryPatchFile?: string;
      maxPatchBytes: number;
    };
    result: CollectedChanges;
  };
  measure: {
    /** Counts what is newer than the file `since`, or else than the checkout. */
    request: { runDir: string; others: string[]; since?: string | undefined };
    result: { bytes: number };
  };
  deliver: {
    request: RepositoryWriteRequest & {
      store: ObjectStorePaths;
      handle: string;
      commit: string;
      branch: string;
      expected?: string | undefined;
      folderId?: string | undefined;
      /** Asks for `pack`: what `send-pack` would write for a client that has these commits. */
      packWithout?: string[] | undefined;
    };
    /** `pack` is in base64, and is left out unless it is small. */
    result: { branch: string; merges_cleanly?: boolean | undefined; warnings: Warning[]; pack?: string | undefined };
  };
  "find-conflicts": {
    request: RepositoryStepRequest & { commits: string[] };
    result: { pairs: [number, number][] };
  };
  "find-ci-changes": {
    request: RepositoryStepRequest & { commit: string };
    result: { files: number };
  };
  "read-branches": { request: RepositoryStepRequest & MergeCallRequest<"read">; result: MergeCallResponse<"read"> };
  merge: { request: RepositoryWriteRequest & MergeCallRequest<"merge">; result: MergeCallResponse<"merge"> };
  "start-merge": { request: RepositoryWriteRequest & MergeCallRequest<"start">; result: MergeCallResponse<"start"> };
  "read-history": { request: RepositoryStepRequest & HistoryCallRequest<"read">; result: HistoryCallResponse<"read"> };
  "resolve-tasks": {
    request: RepositoryStepRequest & HistoryCallRequest<"resolve">;
    result: HistoryCallResponse<"resolve">;
  };
  "add-hidden-tests": {
    request: RepositoryStepRequest & HistoryCallRequest<"addTests"> & { store: ObjectStorePaths };
    result: HistoryCallResponse<"addTests">;
  };
  "find-merged": {
    request: RepositoryStepRequest & { before: number };
    result: { branches: string[] };
  };
  "inspect-branches": {
    request: RepositoryStepRequest & { branches: BranchStateQuery[] };
    result: { branches: CurrentBranchState[] };
  };
  edited: {
    request: { dir: string; since: number };
    result: { edited: boolean };
  };
  "delete-branch": {
    request: RepositoryWriteRequest & { branch: string; force: boolean; localTip?: string | undefined };
    result: { commit?: string };
  };
  "receive-pack": {
    request: {
      gitDir: string;
      pack: string;
      header: UploadHeader;
      /** Commits that the mirror has, newest first. */
      known: string[];
      limits: {
        uploadBytes: number;
        mirrorBytes: number;
        roomBytes: number;
        noRoom: { code: ErrorCode; message: string };
      };
      /** Answered in `resolved` once the upload is in the mirror, unless that fails. */
      resolve?: StepRequest<"resolve"> | undefined;
    };
    result: { shallow: string[]; trees?: string[] | undefined; resolved?: StepResult<"resolve"> | undefined };
  };
  "send-pack": {
    request: { gitDir: string; pack: string; commits: string[]; have: string[]; maxBytes: number };
    result: object;
  };
  repack: {
    request: { gitDir: string };
    result: object;
  };
  "fetch-remote": {
    request: RemoteStepRequest & { mergeInto?: string | undefined };
    result: {
      default_branch: string | undefined;
      has_submodules: boolean;
      submodule_urls: string[];
      diverged: boolean;
    };
  };
  "fetch-commits": {
    request: RemoteStepRequest & { commits: string[]; submoduleUrl?: string | undefined };
    result: object;
  };
  "find-submodules": {
    request: { gitDir: string; ref: string };
    result: { commit?: string; submodules: Submodule[] };
  };
  "push-remote": {
    request: RemoteStepRequest & { branch: string; commit?: string | undefined; replaces?: string | undefined };
    result: { status: "pushed" | "present" | "blocked"; commit: string };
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
  "probe-network": { request: NetworkIsolationProbe; result: object };
  "prepare-pod": {
    request: {
      probe: NetworkIsolationProbe;
      checkout?: StepRequest<"checkout"> | undefined;
      /** The texts of files on the volume, by their path. */
      files: Record<string, string>;
      /** Empty folders to make unless they are there, with their modes. */
      folders: Record<string, number>;
    };
    result: object;
  };
  "start-sandbox": {
    request: {
      /** As for `prepare-pod`. */
      files: Record<string, string>;
      /** Each container waits for its start script. `dir` has the files that its init writes. */
      services: (StartScript & { dir: string; readyTimeoutMs: number })[];
      sandbox: StartScript;
      /** Given if the run may reach the gateway. */
      greeting?: string | undefined;
      quotedBytes: number;
    };
    /** The sandbox is not started if a service, by its index, has ended or is not ready in time. */
    result: { failed?: { service: number; status: string; output: string; testOutput: string } | undefined };
  };
  "collect-pod": { request: StepRequest<"collect">; result: CollectedChanges };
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
/** Safe to repeat, also after being killed half-way. `tmp` is an empty folder of its own. */
export type StepFunction<S extends StepName> = (request: StepRequest<S>, tmp: string) => Promise<StepResult<S>>;

/** `error` is safe to show. `detail` is a program's output, which is untrusted and only for the operator's log. */
export type StepResponse = { result: unknown } | { error: string; code: ErrorCode; detail?: string };

/** The only part of a run's folder that a sandbox sees. */
export const WORKSPACE_FOLDER = "workspace";
