import { existsSync } from "node:fs";
import { basename, dirname, join } from "node:path";
import type { DataDirLayout } from "../../config/data-dir-layout.js";
import { AgentboxError } from "../../contract/errors.js";
import { remoteMirrorApi } from "../../contract/internal/git-remote-api.js";
import { mirrorGitDir } from "../../contract/internal/mirror-api.js";
import type { RemoteStepRequest } from "../../helper/step-types.js";
import type {
  GitStepOptions,
  GitStepRunner,
  LauncherRequest,
  LauncherResponse,
  RemoteMirrorOperations,
} from "./git-operation-interfaces.js";
import type { MirrorStore } from "./mirror-store.js";

const SOCKET_FOLDER = "/.agentbox/gateway";

type StepSettings = Pick<GitStepOptions<"fetch-remote", unknown>, "subject" | "as" | "folders">;

/** Fetches into and pushes from the mirrors of URLs. A step gets the mirror and the gateway's socket, and no login. */
export class RemoteMirrors implements RemoteMirrorOperations {
  readonly #layout: DataDirLayout;
  readonly #steps: GitStepRunner;
  readonly #mirrors: MirrorStore;

  constructor(layout: DataDirLayout, steps: GitStepRunner, mirrors: MirrorStore) {
    this.#layout = layout;
    this.#steps = steps;
    this.#mirrors = mirrors;
  }

  fetchRemote(call: LauncherRequest<"fetch_remote">): LauncherResponse<"fetch_remote"> {
    return this.#viaProxy(call, (settings, common) => {
      const request = { ...common, mergeInto: call.merge_into };
      return this.#steps.run("fetch-remote", { ...settings, request, result: remoteMirrorApi.fetch_remote.response });
    });
  }

  fetchCommits(call: LauncherRequest<"fetch_commits">): LauncherResponse<"fetch_commits"> {
    return this.#viaProxy(call, (settings, common) => {
      const request = { ...common, commits: call.commits, submoduleUrl: call.submodule_url };
      return this.#steps.run("fetch-commits", { ...settings, request, result: remoteMirrorApi.fetch_commits.response });
    });
  }

  async findSubmodules({ user, id, ref }: LauncherRequest<"find_submodules">): LauncherResponse<"find_submodules"> {
    const { as, folders } = this.#mirrors.share({ user, id });
    const options = { as, folders, request: { gitDir: mirrorGitDir(user, id), ref } };
    return this.#steps.run("find-submodules", { ...options, result: remoteMirrorApi.find_submodules.response });
  }

  pushRemote(call: LauncherRequest<"push_remote">): LauncherResponse<"push_remote"> {
    return this.#viaProxy(call, (settings, common) => {
      const request = { ...common, branch: call.branch, commit: call.commit, replaces: call.replaces };
      return this.#steps.run("push-remote", { ...settings, request, result: remoteMirrorApi.push_remote.response });
    });
  }

  #viaProxy<T>(
    { user, id, proxy }: Pick<LauncherRequest<"fetch_remote">, "user" | "id" | "proxy">,
    step: (settings: StepSettings, request: RemoteStepRequest) => Promise<T>,
  ): Promise<T> {
    const socket = this.#layout.gitSocket(proxy);
    return this.#mirrors.write({ user, id }, ({ subject, as, folders, gitDir, roomBytes, noRoom }) => {
      if (!existsSync(socket))
        throw new AgentboxError("remote_unavailable", "The gateway closed git's socket; try again.");
      const settings = { subject, as, folders: [...folders, { source: dirname(socket), target: SOCKET_FOLDER }] };
      const room = { roomBytes, noRoom };
      return step(settings, { gitDir, socket: join(SOCKET_FOLDER, basename(socket)), room });
    });
  }
}
