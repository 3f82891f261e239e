import { resolve } from "node:path";
import { AgentboxError } from "../../contract/errors.js";
import { USERLESS_ADMIN_NAME } from "../../contract/identifiers.js";
import { type Mirror, mirrorGitDir, uploadMirrorId } from "../../contract/internal/mirror-api.js";
import type { RepositoryFields } from "../../contract/public/requests.js";
import type { UploadedCommits } from "../../contract/public/upload-api.js";
import type { ApiCall } from "../access/caller.js";
import { type RemoteOperations, resolveAllowedUrlMirror } from "../remotes/remote-operations.js";
import type { LauncherClient } from "../rpc-clients.js";
import type { Store } from "../store/store.js";
import { throwInvalidRequest } from "./invalid-request.js";

/** Where a repository is, as `resolve_repo` takes it. */
export type RepositorySource = { path: string; mirror?: undefined } | { mirror: Mirror; path?: undefined };

export interface RepositorySourceDeps {
  remotes: RemoteOperations;
}

export function hasRepositoryField({ repo_path, repo_url, upload }: RepositoryFields): boolean {
  return repo_path !== undefined || repo_url !== undefined || upload !== undefined;
}

/** The mirror that a client has uploaded to, with that client's HEAD. */
export function uploadedMirror(name: string, { repository, head, head_branch = "HEAD" }: UploadedCommits): Mirror {
  const id = uploadMirrorId(repository);
  return { id, source: "upload", name, head: head === undefined ? undefined : { commit: head, branch: head_branch } };
}

/** The repository that a request names. It reads and fetches nothing. */
export function identifyRepository(
  call: Pick<ApiCall, "user" | "config">,
  request: RepositoryFields,
): RepositorySource {
  const { repo_path: path, repo_url: url, upload } = request;
  if (url !== undefined) {
    if (path !== undefined || upload)
      throwInvalidRequest("repo_path and repo_url exclude each other; give one of them.");
    return { mirror: resolveAllowedUrlMirror(call.config, call.user, url) };
  }
  if (path === undefined) throwInvalidRequest("repo_path is required.");
  if (upload) return { mirror: uploadedMirror(path, upload) };
  if (call.config.executor === "kubernetes") {
    const sentence =
      "This agentbox runs tasks in a cluster, so repo_path cannot be a path on its host; use `agentbox login` or --upload to send your commits, or give repo_url.";
    throw new AgentboxError("repository_refused", sentence);
  }
  if (!path.startsWith("/")) throwInvalidRequest("repo_path must be an absolute path.");
  return { path };
}

/** The repository that a request names, ready to be resolved. */
export async function identifyAndRefreshRepository(
  deps: RepositorySourceDeps,
  call: ApiCall,
  request: RepositoryFields,
): Promise<RepositorySource> {
  const source = identifyRepository(call, request);
  if (request.upload && request.upload.head === undefined) throwInvalidRequest("upload.head is required.");
  if (source.mirror?.source === "url") await deps.remotes.refresh(call, source.mirror.name);
  return source;
}

/** What the store knows a request's repository by, if it names one. `owner` is whose tasks may show where it was. */
export async function findGitCommonDir(
  { store, launcher }: { store: Store; launcher: LauncherClient },
  call: Pick<ApiCall, "user" | "config">,
  request: RepositoryFields,
  owner: string | undefined,
): Promise<string | undefined> {
  if (!hasRepositoryField(request)) return undefined;
  const { mirror, path } = identifyRepository(call, request);
  if (mirror) return mirrorGitDir(call.user, mirror.id);
  // A deleted repository is still found by the folder where its tasks began.
  const known = store.findRepository(resolve(path), owner);
  if (known) return known.common_dir;
  if (call.user === USERLESS_ADMIN_NAME) return path;
  return (await launcher("resolve_repo", { user: call.user, path, ref: "HEAD" })).repository.common_dir;
}
