import type { ContainerCreateOptions } from "dockerode";
import { Connection, statusOf, tolerating } from "../docker/connection.js";
import { logTail, unframe } from "./log-tail.js";
import { followPull } from "./pull-progress.js";
import { TOKEN_VARIABLE } from "./spec.js";

const NOT_FOUND = 404;
const LOG_LINES = 200;

/** What a model server needs of Docker beyond `Engine`, whose containers can have no network, GPU or log. */
export class BackendEngine {
  readonly #connection = new Connection();

  pull(image: string, onProgress: (text: string) => void, abortSignal: AbortSignal): Promise<void> {
    return this.#connection.use(async ({ patient }) => {
      const ended = new Promise<void>((resolve) => abortSignal.addEventListener("abort", () => resolve()));
      const pulled = patient.pull(image, { abortSignal }).then((stream) => followPull(stream, onProgress));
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
    return this.#connection.use(async ({ docker, patient }) => {
      // Without this split, dockerode repeats the whole body, token and all, in the URL.
      const { id } = await docker.createContainer({ _query: { name }, _body: body } as object);
      await patient.getContainer(id).start();
    });
  }

  /** The token is read from the container, since the config may name another by now. */
  logTail(name: string): Promise<string> {
    return this.#connection.use(async ({ docker }) => {
      const container = docker.getContainer(name);
      const info = await tolerating([NOT_FOUND], container.inspect());
      const prefix = `${TOKEN_VARIABLE}=`;
      const token = info?.Config.Env?.find((entry) => entry.startsWith(prefix))?.slice(prefix.length);
      const frames = await container
        .logs({ stdout: true, stderr: true, tail: LOG_LINES })
        .catch((error: unknown) => (statusOf(error) ? undefined : Promise.reject(error)));
      const log = Buffer.isBuffer(frames) ? unframe(frames) : "";
      return logTail(info?.State.OOMKilled ? `${log}\nKilled: the container ran out of memory.` : log, token);
    });
  }
}
