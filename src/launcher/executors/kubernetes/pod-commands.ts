import { Readable, Writable } from "node:stream";
import type { Logger } from "pino";
import type { z } from "zod";
import { AgentboxError, hasCode } from "../../../contract/errors.js";
import { MAX_STEP_OUTPUT_BYTES, STEP_TIMEOUT_MS } from "../../../contract/internal/helper-constants.js";
import { VOLUME_PATHS } from "../../../helper/pod/pod-paths.js";
import type { StepName, StepRequest } from "../../../helper/step-types.js";
import { parseJson } from "../../../util/json.js";
import { formatBytes } from "../../../util/units.js";
import { parseStepAnswer } from "../../repositories/step-answer.js";
import type { Cluster, ExecOptions } from "./api/cluster.js";
import { HELPER_PROGRAM } from "./manifests.js";

/** From here on, an exit code means that a signal ended the program. */
const SIGNALLED = 128;
/** A pod that is going down kills its commands before the watch shows it. One that stays up would go on killing them. */
const MAX_KILLS = 3;

/** The API server reports a cut between itself and the node as a success, so a command's output must end with this. */
export const END_OF_OUTPUT = "agentbox: end of output";

const UNPACK = 'chmod -R u+rwX "$0" 2>/dev/null; rm -rf "$0" && mkdir -p "$0" && chmod g-s "$0" && tar -xpf - -C "$0"';
const PACK = 'chmod -R u+rX "$0"; tar -cf - --format=posix "$@" -C "$0" .';
const locked = (argv: string[]): string[] => ["flock", VOLUME_PATHS.lock, ...argv];

type Write = (chunk: Buffer, done: (error?: Error | null) => void) => void;

export interface DownloadOptions {
  maxBytes: number;
  /** Leaves out holes, in a form that only GNU tar reads. On a compressing file system, any file may seem to have some. */
  sparse: boolean;
}

/** Its code is not `disk_full`, at which the server would empty the caches in `data_dir`. */
export class VolumeFullError extends AgentboxError {
  constructor() {
    super("repository", "The run's volume is full; raise kubernetes.volume_size.");
  }
}

function cutOffError(name: string): AgentboxError {
  return new AgentboxError("engine_unavailable", `The ${name} step in the run's pod was ended early; try again.`);
}

interface CommandTarget {
  pod: string;
  container: string;
  /** Fires once the container is no longer of use. */
  signal: AbortSignal;
  /** Counts a command that a signal ended, and gives the pod's total. */
  countKill(): number;
}

/** Runs commands in one container of a pod. One that was cut off fails as `engine_unavailable`, and may be repeated. */
export class PodCommands {
  readonly #cluster: Pick<Cluster, "exec">;
  readonly #log: Logger;
  readonly #target: CommandTarget;

  constructor(cluster: Pick<Cluster, "exec">, log: Logger, target: CommandTarget) {
    this.#cluster = cluster;
    this.#log = log;
    this.#target = target;
  }

  /** Runs a step of src/helper. It waits for any other that writes to the volume, unless it is `unlocked`. */
  async step<S extends StepName, R>(
    step: S,
    request: StepRequest<S>,
    result: z.ZodType<R>,
    unlocked = false,
  ): Promise<R> {
    const stdin = Readable.from([Buffer.from(JSON.stringify({ step, request }))]);
    const text = await this.read(step, unlocked ? HELPER_PROGRAM : locked(HELPER_PROGRAM), stdin);
    const context = { step, key: this.#target.pod, log: this.#log, advice: "push the images of this version" };
    try {
      return parseStepAnswer(parseJson(text), result, context);
    } catch (error) {
      throw hasCode(error, "disk_full") ? new VolumeFullError() : error;
    }
  }

  /** Gives what the command prints. */
  async read(name: string, argv: string[], stdin?: Readable): Promise<string> {
    const chunks: Buffer[] = [];
    const write: Write = (chunk, done) => {
      chunks.push(chunk);
      done();
    };
    await this.#runToEnd(name, argv, { stdin, write, maxBytes: MAX_STEP_OUTPUT_BYTES });
    return Buffer.concat(chunks).toString();
  }

  /** Replaces a folder of the volume with the content of a tar archive. */
  async upload(dir: string, archive: Readable): Promise<void> {
    await this.read("upload", locked(["sh", "-c", UNPACK, dir]), archive).finally(() => archive.destroy());
  }

  /** Writes a folder of the volume to `archive`, and leaves that open. */
  download(dir: string, archive: Writable, { maxBytes, sparse }: DownloadOptions): Promise<void> {
    const write: Write = (chunk, done) => void archive.write(chunk, done);
    const argv = ["sh", "-c", PACK, dir, ...(sparse ? ["--sparse"] : [])];
    return this.#runToEnd("download", locked(argv), { write, maxBytes });
  }

  async #runToEnd(
    name: string,
    argv: string[],
    { stdin, write, maxBytes }: { stdin?: Readable | undefined; write: Write; maxBytes: number },
  ): Promise<void> {
    let [held, bytes] = [Buffer.alloc(0), 0];
    const stdout = new Writable({
      write(chunk: Buffer, _encoding, done): void {
        const data = Buffer.concat([held, chunk]);
        held = data.subarray(-END_OF_OUTPUT.length);
        bytes += chunk.length;
        if (bytes <= maxBytes) write(data.subarray(0, -END_OF_OUTPUT.length), done);
        else done(new AgentboxError("repository", `The run's pod sent more than ${formatBytes(maxBytes)} of files.`));
      },
    });
    await this.run(name, ["/bin/sh", "-c", `"$@" && printf '${END_OF_OUTPUT}'`, "sh", ...argv], { stdin, stdout });
    if (held.toString() !== END_OF_OUTPUT) throw cutOffError(name);
  }

  /** Its caller must see for itself that the output is whole. With a `timeoutMs` of 0 it may take any time. */
  async run(name: string, argv: string[], streams: ExecOptions, timeoutMs = STEP_TIMEOUT_MS): Promise<void> {
    const { pod, container, signal: ended } = this.#target;
    const overdue = new AbortController();
    const timer = timeoutMs ? setTimeout(() => overdue.abort(), timeoutMs) : undefined;
    const failed = (how: string): AgentboxError =>
      new AgentboxError("repository", `The ${name} step in the run's pod ${how}; the launcher's log has the details.`);
    const { exitCode, stderr } = await this.#cluster
      .exec(pod, container, argv, { ...streams, signal: AbortSignal.any([ended, overdue.signal]) })
      .catch((error: unknown) => {
        throw ended.aborted ? cutOffError(name) : overdue.signal.aborted ? failed("ran out of time") : error;
      })
      .finally(() => clearTimeout(timer));
    if (exitCode === 0) return;
    this.#log.warn({ pod, step: name, exitCode, stderr }, "a command in a pod failed");
    if (ended.aborted || (exitCode > SIGNALLED && this.#target.countKill() <= MAX_KILLS)) throw cutOffError(name);
    // tar has no exit code for this.
    if (!stderr.includes("No space left on device")) throw failed(`failed with exit code ${exitCode}`);
    throw new VolumeFullError();
  }
}
