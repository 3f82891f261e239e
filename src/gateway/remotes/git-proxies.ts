import { randomBytes } from "node:crypto";
import { readdirSync, rmSync } from "node:fs";
import { dirname, join } from "node:path";
import { GIT_SOCKET_DIR_PREFIX } from "../../config/data-dir-layout.js";
import { assertMayPush, findRemoteRepository } from "../../config/remotes.js";
import { AgentboxError } from "../../contract/errors.js";
import { GIT_PROXY_LIFETIME_MS, type GitProxyProblem } from "../../contract/internal/git-remote-api.js";
import type { ServiceContext } from "../../service/start-service.js";
import { GitProxyServer } from "./git-proxy-server.js";

const RESTARTED: GitProxyProblem = {
  code: "remote_unavailable",
  error: "The gateway restarted while git was using it; try again.",
};

/** The sockets through which helpers fetch and push. Each lasts for one step, so none is stored. */
export class GitProxies {
  readonly #context: ServiceContext;
  readonly #open = new Map<string, { server: GitProxyServer; timer: NodeJS.Timeout }>();

  constructor(context: ServiceContext) {
    this.#context = context;
  }

  removeLeftovers(): void {
    const { socketsDir } = this.#context.layout;
    for (const name of readdirSync(socketsDir)) {
      if (name.startsWith(GIT_SOCKET_DIR_PREFIX)) rmSync(join(socketsDir, name), { recursive: true, force: true });
    }
  }

  async open(user: string, url: string, mode: "fetch" | "push"): Promise<string> {
    const { config, layout } = this.#context;
    const repository = findRemoteRepository(config, user, url);
    if (mode === "push") assertMayPush(repository);
    const server = new GitProxyServer(
      config,
      user,
      repository,
      mode === "push" ? "git-receive-pack" : "git-upload-pack",
    );
    const id = randomBytes(6).toString("hex");
    await server.listen(layout.gitSocket(id));
    const expire = (): void => {
      const sentence = `The ${mode} of ${repository.url} took more than ${GIT_PROXY_LIFETIME_MS / 60_000} minutes; try again.`;
      server.problem ??= new AgentboxError("remote_unavailable", sentence);
      server.close();
      // The problem is kept for a while, for a server that is still there to ask.
      entry.timer = setTimeout(() => this.close(id), GIT_PROXY_LIFETIME_MS).unref();
    };
    const entry = { server, timer: setTimeout(expire, GIT_PROXY_LIFETIME_MS).unref() };
    this.#open.set(id, entry);
    return id;
  }

  close(id: string): GitProxyProblem | undefined {
    const entry = this.#open.get(id);
    if (!entry) return RESTARTED;
    const { problem } = entry.server;
    this.#open.delete(id);
    clearTimeout(entry.timer);
    entry.server.close();
    rmSync(dirname(this.#context.layout.gitSocket(id)), { recursive: true, force: true });
    return problem?.toJSON() as GitProxyProblem | undefined;
  }

  stop(): void {
    for (const id of [...this.#open.keys()]) this.close(id);
  }
}
