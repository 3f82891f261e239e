import { finished, type Readable, Writable } from "node:stream";
import type { V1Status } from "@kubernetes/client-node";
import type { WebSocket } from "ws";
import { parseObject } from "../../../../util/json.js";
import { clusterUnavailableError, escapedStatusMessage } from "./api-errors.js";
import type { ExecOptions, ExecResult } from "./cluster.js";
import type { TimeLimits } from "./time-limits.js";

/** Each message starts with the number of its channel. */
const CHANNEL = { stdin: 0, stdout: 1, stderr: 2, status: 3, close: 255 };
const STDERR_BYTES = 4096;
const INPUT_MESSAGE_BYTES = 256 * 1024;
const PINGS_PER_LIMIT = 3;

/** Undefined if the program did not run to its end. */
function exitCodeOf({ status, reason, details }: V1Status): number | undefined {
  if (status === "Success") return 0;
  if (reason !== "NonZeroExitCode" || !Array.isArray(details?.causes)) return undefined;
  const code = Number(details.causes.find((cause) => cause?.reason === "ExitCode")?.message);
  return Number.isInteger(code) ? code : undefined;
}

/**
 * One program on a WebSocket that has just opened. The library's own Exec reads and writes without backpressure, ends
 * the caller's stdout, and takes no notice of a lost connection.
 */
export class ExecSession {
  readonly result: Promise<ExecResult>;
  readonly #socket: WebSocket;
  readonly #action: string;
  readonly #stdout: Writable | undefined;
  readonly #cleanUps: (() => void)[] = [];
  #resolve: (result: ExecResult) => void = () => {};
  #reject: (error: unknown) => void = () => {};
  #isOver = false;
  #stderr: Buffer = Buffer.alloc(0);
  #exitCode: number | undefined;
  #pendingWrites = 0;
  #inputsSent = 0;
  #unansweredPings = 0;

  constructor(socket: WebSocket, action: string, { stdin, stdout }: ExecOptions, limits: TimeLimits) {
    this.#socket = socket;
    this.#action = action;
    this.#stdout = stdout;
    this.result = new Promise((resolve, reject) => {
      this.#resolve = resolve;
      this.#reject = reject;
    });
    socket.on("message", (message: Buffer) => this.#receive(message[0], message.subarray(1)));
    socket.on("close", () => this.#failUnlessExited("the connection was cut"));
    this.#noticeSilence(limits);
    if (stdin) this.#sendInput(stdin);
    if (stdout) {
      const onEnd = (error: unknown): void => this.fail(error ?? new Error("The program's output was ended early."));
      this.#cleanUps.push(finished(stdout, { readable: false }, onEnd));
    }
  }

  fail(error: unknown): void {
    this.#reject(error);
    this.#end();
  }

  #failUnlessExited(reason: string): void {
    if (this.#exitCode === undefined)
      this.fail(clusterUnavailableError(`Kubernetes cannot now ${this.#action}: ${reason}.`));
  }

  #end(): void {
    this.#isOver = true;
    for (const cleanUp of this.#cleanUps.splice(0)) cleanUp();
    this.#socket.terminate();
  }

  #receive(channel: number | undefined, data: Buffer): void {
    this.#unansweredPings = 0;
    if (this.#isOver || data.length === 0) return;
    if (channel === CHANNEL.stdout) this.#writeOutput(data);
    if (channel === CHANNEL.stderr) this.#stderr = Buffer.concat([this.#stderr, data]).subarray(-STDERR_BYTES);
    if (channel === CHANNEL.status) {
      const status: V1Status = parseObject(data.toString()) ?? {};
      this.#exitCode = exitCodeOf(status);
      this.#failUnlessExited(escapedStatusMessage(status) || "the node gave no exit code");
      this.#resolveIfDone();
    }
  }

  #writeOutput(data: Buffer): void {
    if (!this.#stdout) return;
    this.#pendingWrites++;
    const hasRoom = this.#stdout.write(data, (error) => {
      // The stream's error event follows, and must still find a listener.
      if (error || --this.#pendingWrites > 0) return;
      this.#socket.resume();
      this.#resolveIfDone();
    });
    if (!hasRoom) this.#socket.pause();
  }

  #resolveIfDone(): void {
    if (this.#exitCode === undefined || this.#pendingWrites > 0) return;
    this.#resolve({ exitCode: this.#exitCode, stderr: this.#stderr.toString() });
    this.#end();
  }

  #sendInput(stdin: Readable): void {
    // A failed send is left to the socket's close, since the program may have exited without reading everything.
    const send = (channel: number, data: Buffer): Promise<unknown> => {
      this.#inputsSent++;
      return new Promise((resolve) => this.#socket.send(Buffer.concat([Buffer.of(channel), data]), resolve));
    };
    const input = new Writable({
      write: async (chunk: Buffer, _encoding, done): Promise<void> => {
        for (let at = 0; at < chunk.length; at += INPUT_MESSAGE_BYTES) {
          await send(CHANNEL.stdin, chunk.subarray(at, at + INPUT_MESSAGE_BYTES));
        }
        done();
      },
      final: (done): void => void send(CHANNEL.close, Buffer.of(CHANNEL.stdin)).then(() => done()),
    });
    finished(stdin, { writable: false }, (error) => error && this.fail(error));
    stdin.pipe(input);
  }

  /** A ping carries the count of inputs before it, so its answer says how many the server has passed on. */
  #noticeSilence({ execSilenceMs, execInputMs }: TimeLimits): void {
    const intervalMs = execSilenceMs / PINGS_PER_LIMIT;
    let inputsTaken = 0;
    this.#socket.on("pong", (count) => {
      this.#unansweredPings = 0;
      inputsTaken = Number(count.toString());
    });
    const timer = setInterval(() => {
      if (this.#socket.isPaused) return;
      const limitMs = inputsTaken === this.#inputsSent ? execSilenceMs : execInputMs;
      if (this.#unansweredPings++ * intervalMs >= limitMs) this.#failUnlessExited("the connection went silent");
      else this.#socket.ping(String(this.#inputsSent));
    }, intervalMs);
    this.#cleanUps.push(() => clearInterval(timer));
  }
}
