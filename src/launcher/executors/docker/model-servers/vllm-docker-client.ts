import type { ContainerCreateOptions } from "dockerode";
import { DockerConnection, engineStatusCode, ignoreStatuses } from "../engine/connection.js";
import { decodeLogFrames, logTail } from "./log-tail.js";
import { followPullProgress } from "./pull-progress.js";
import { HUB_TOKEN_VARIABLE } from "./vllm-spec.js";

const NOT_FOUND = 404;
const LOG_LINES = 200;

/** What a model server needs of Docker beyond `Engine`, whose containers can have no network, GPU or log. */
export class VllmDockerClient {
  readonly #connection = new DockerConnection();

  pull(image: string, onProgress: (text: string) => void, abortSignal: AbortSignal): Promise<void> {
    return this.#connection.use(async ({ longRunning }) => {
      const ended = new Promise<void>((resolve) => abortSignal.addEventListener("abort", () => resolve()));
      const pulled = longRunning.pull(image, { abortSignal }).then((stream) => followPullProgress(stream, onProgress));
      // Our own abort also resets the connection, which must not pass for the engine's absence.
      await Promise.race([ended, pulled]);
    });
  }

  hasBridge(): Promise<boolean> {
    return this.#connection.use(async ({ docker }) =>
      (await docker.listNetworks()).some(({ Driver, Name }) => Driver === "bridge" && /^(bridge|podman)$/.test(Name)),
    );
  }

  run({ name, ...body }: ContainerCreateOptions): Promise<void> {
    return this.#connection.use(async ({ docker, longRunning }) => {
      // Without this split, dockerode repeats the whole body, token and all, in the URL.
      const { id } = await docker.createContainer({ _query: { name }, _body: body } as object);
      await longRunning.getContainer(id).start();
    });
  }

  /** The token is read from the container, since the config may name another by now. */
  logTail(name: string): Promise<string> {
    return this.#connection.use(async ({ docker }) => {
      const container = docker.getContainer(name);
      const info = await ignoreStatuses([NOT_FOUND], container.inspect());
      const prefix = `${HUB_TOKEN_VARIABLE}=`;
      const token = info?.Config.Env?.find((entry) => entry.startsWith(prefix))?.slice(prefix.length);
      const frames = await container
        .logs({ stdout: true, stderr: true, tail: LOG_LINES })
        .catch((error: unknown) => (engineStatusCode(error) ? undefined : Promise.reject(error)));
      const log = Buffer.isBuffer(frames) ? decodeLogFrames(frames) : "";
      return logTail(info?.State.OOMKilled ? `${log}\nKilled: the container ran out of memory.` : log, token);
    });
  }
}
