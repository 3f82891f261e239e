import Docker from "dockerode";
import { AgentboxError, hasCode } from "../../../../contract/errors.js";
import { errnoCode, errorMessage } from "../../../../util/errors.js";

/** The API that our requests are written for. With an engine that does not offer it, the nearest version is used. */
const PREFERRED_API_MINOR = 44;
const CALL_TIMEOUT_MS = 120_000;
const VERSION_TIMEOUT_MS = 10_000;
const UNREACHABLE = /^(ENOENT|ENOTDIR|ENOTSOCK|ECONN.*|EPIPE|ETIMEDOUT|E(HOST|NET)UNREACH|ENOTFOUND|EAI_AGAIN|EAGAIN)$/;

interface DockerClients {
  docker: Docker;
  /** Has no time limit, for calls that are silent for long: waits and builds. */
  longRunning: Docker;
}

export function negotiateApiVersion(engine: { ApiVersion: string; MinAPIVersion?: string | undefined }): string {
  const minor = (version = "1.0"): number => Number(version.split(".")[1]);
  return `v1.${Math.max(Math.min(PREFERRED_API_MINOR, minor(engine.ApiVersion)), minor(engine.MinAPIVersion))}`;
}

/** The HTTP status with which the engine refused a call. */
export function engineStatusCode(error: unknown): number | undefined {
  return (error as { statusCode?: number } | undefined)?.statusCode;
}

/** The engine's own message, without dockerode's prefix. */
export function engineErrorMessage(error: unknown): string {
  return errorMessage(error)
    .replace(/^\(HTTP code \d+\) .*? - /, "")
    .trim()
    .slice(0, 600);
}

/** Gives undefined where the engine answers with one of these statuses. */
export function ignoreHttpStatuses<T>(statuses: number[], call: Promise<T>): Promise<T | undefined> {
  return call.catch((error) => (statuses.includes(engineStatusCode(error) ?? 0) ? undefined : Promise.reject(error)));
}

/** Explains the error if it means that the engine was not reached. */
export function engineUnreachableMessage(error: unknown, address: string): string | undefined {
  const code = errnoCode(error) ?? "";
  if (code === "EACCES" || code === "EPERM") {
    return `This user may not use the Docker engine at ${address} (permission denied); join the docker group with \`sudo usermod -aG docker $USER\` and log in again.`;
  }
  if (!UNREACHABLE.test(code)) return undefined;
  return `The Docker engine is not running at ${address}; start it (\`sudo systemctl start docker\`), or point DOCKER_HOST at one that is.`;
}

/** Connects to the engine that `DOCKER_HOST` names on first use, and again after the engine was unavailable. */
export class DockerConnection {
  readonly address = process.env.DOCKER_HOST || "unix:///var/run/docker.sock";
  #clients: Promise<DockerClients> | undefined;

  async use<T>(call: (clients: DockerClients) => Promise<T>): Promise<T> {
    try {
      this.#clients ??= this.#connect();
      return await call(await this.#clients);
    } catch (cause) {
      const sentence = engineUnreachableMessage(cause, this.address);
      const error = sentence ? new AgentboxError("engine_unavailable", sentence, { cause }) : cause;
      if (hasCode(error, "engine_unavailable")) this.#clients = undefined;
      throw error;
    }
  }

  async #connect(): Promise<DockerClients> {
    // dockerode reads every other form of DOCKER_HOST itself, with its TLS variables.
    const socket = this.address.startsWith("unix://") ? { socketPath: this.address.slice("unix://".length) } : {};
    try {
      const engine = await new Docker({ ...socket, timeout: VERSION_TIMEOUT_MS }).version();
      const options = { ...socket, version: negotiateApiVersion(engine) };
      return { docker: new Docker({ ...options, timeout: CALL_TIMEOUT_MS }), longRunning: new Docker(options) };
    } catch (cause) {
      const sentence =
        engineUnreachableMessage(cause, this.address) ??
        `No Docker engine answers at ${this.address} (${engineErrorMessage(cause)}); check DOCKER_HOST.`;
      throw new AgentboxError("engine_unavailable", sentence, { cause });
    }
  }
}
