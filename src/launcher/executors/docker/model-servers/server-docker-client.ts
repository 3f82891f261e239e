import { stripVTControlCharacters } from "node:util";
import type { ContainerCreateOptions } from "dockerode";
import { formatBytes } from "../../../../util/units.js";
import { DockerConnection, engineStatusCode, ignoreHttpStatuses } from "../engine/connection.js";
import { readImageProgress } from "../engine/image-client.js";
import { HUGGING_FACE_TOKEN_VARIABLE } from "./server-container-spec.js";

/** Reads a pull to its end, adding up its layers. */
async function followPullProgress(stream: NodeJS.ReadableStream, onProgress: (text: string) => void): Promise<void> {
  const layers = new Map<string, { current: number; total: number }>();
  for await (const { id = "", status, progressDetail } of readImageProgress(stream)) {
    const { current = 0, total = layers.get(id)?.total } = progressDetail ?? {};
    if (!total || (status !== "Downloading" && status !== "Download complete")) continue;
    layers.set(id, { current: status === "Downloading" ? current : total, total });
    const sum = (key: "current" | "total"): number => [...layers.values()].reduce((all, one) => all + one[key], 0);
    onProgress(`${formatBytes(sum("current"))} of ${formatBytes(sum("total"))}`);
  }
}

const TAIL_CHARS = 3000;
const CAUSE_CHARS = 800;
const FRAME_HEADER_BYTES = 8;

/** The text of Docker's log frames, both streams in order. */
function decodeLogFrames(frames: Buffer): string {
  const parts: Buffer[] = [];
  for (let at = 0; at + FRAME_HEADER_BYTES <= frames.length; ) {
    const end = at + FRAME_HEADER_BYTES + frames.readUInt32BE(at + 4);
    parts.push(frames.subarray(at + FRAME_HEADER_BYTES, end));
    at = end;
  }
  return Buffer.concat(parts).toString();
}

/** The end of a log. vLLM buries the cause under a second traceback, so the last error above the cut is kept too. */
export function formatLogTail(log: string, secret: string | undefined): string {
  const plain = stripVTControlCharacters(log)
    .replace(/\r\n?/g, "\n")
    .replace(/[^\P{Cc}\n\t]/gu, "");
  const text = (secret ? plain.replaceAll(secret, "[redacted]") : plain).trim();
  if (text.length <= TAIL_CHARS) return text;
  const cause = text
    .slice(0, -TAIL_CHARS)
    .split("\n")
    .findLast((line) => /\wError: /.test(line));
  return `${cause ? `${cause.slice(0, CAUSE_CHARS)}\n` : ""}…${text.slice(-TAIL_CHARS)}`;
}

const NOT_FOUND = 404;
const LOG_LINES = 200;

/** What a model server needs of Docker beyond `DockerEngine`, whose containers can have no network, GPU or log. */
export class ServerDockerClient {
  readonly #connection = new DockerConnection();

  pull(image: string, onProgress: (text: string) => void, abortSignal: AbortSignal): Promise<void> {
    onProgress(`pulling ${image}`);
    const onAmount = (amount: string): void => onProgress(`pulling ${image}: ${amount}`);
    return this.#connection.use(async ({ longRunning }) => {
      const ended = new Promise<void>((resolve) => abortSignal.addEventListener("abort", () => resolve()));
      const pulled = longRunning.pull(image, { abortSignal }).then((stream) => followPullProgress(stream, onAmount));
      // Our own abort also resets the connection, which must not be mistaken for an unavailable engine.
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
      const info = await ignoreHttpStatuses([NOT_FOUND], container.inspect());
      const prefix = `${HUGGING_FACE_TOKEN_VARIABLE}=`;
      const token = info?.Config.Env?.find((entry) => entry.startsWith(prefix))?.slice(prefix.length);
      const frames = await container
        .logs({ stdout: true, stderr: true, tail: LOG_LINES })
        .catch((error: unknown) => (engineStatusCode(error) ? undefined : Promise.reject(error)));
      const log = Buffer.isBuffer(frames) ? decodeLogFrames(frames) : "";
      return formatLogTail(info?.State.OOMKilled ? `${log}\nKilled: the container ran out of memory.` : log, token);
    });
  }
}
