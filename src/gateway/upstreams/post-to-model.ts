import type { Dispatcher } from "undici";
import { KIB } from "../../util/units.js";
import type { UpstreamReply } from "./upstream-interface.js";

/** Once this much of a reply is unread, the server has to wait. */
const MAX_UNREAD_BYTES = 64 * KIB;

type Controller = Dispatcher.DispatchController;
type ModelReply = Pick<UpstreamReply, "status" | "headers" | "body">;

export interface ModelPostRequest {
  url: URL;
  headers: Record<string, string>;
  body: Buffer;
  signal: AbortSignal;
}

/** Takes a reply from undici. Its `request` would put each of the model's tokens through a `Readable`. */
class ReplyHandler implements Dispatcher.DispatchHandler {
  readonly #signal: AbortSignal;
  readonly #resolve: (reply: ModelReply) => void;
  readonly #reject: (error: Error) => void;
  #controller: Controller | undefined;
  #unread: Buffer[] = [];
  #unreadBytes = 0;
  #end: { error?: Error } | undefined;
  #wakeReader: (() => void) | undefined;

  constructor(signal: AbortSignal, resolve: (reply: ModelReply) => void, reject: (error: Error) => void) {
    this.#signal = signal;
    this.#resolve = resolve;
    this.#reject = reject;
    signal.addEventListener("abort", this.#abort);
  }

  onRequestStart(controller: Controller): void {
    this.#controller = controller;
    if (this.#signal.aborted) this.#abort();
  }

  onResponseStart(_: Controller, status: number, headers: ModelReply["headers"]): void {
    if (status >= 200) this.#resolve({ status, headers, body: this.#read() });
  }

  onResponseData(controller: Controller, chunk: Buffer): void {
    if (this.#unread.push(chunk) === 1) this.#wakeReader?.();
    this.#unreadBytes += chunk.length;
    if (this.#unreadBytes >= MAX_UNREAD_BYTES) controller.pause();
  }

  onResponseEnd(): void {
    this.#finish({});
  }

  onResponseError(_: Controller, error: Error): void {
    this.#reject(error);
    this.#finish({ error });
  }

  readonly #abort = (): void => this.#controller?.abort(this.#signal.reason);

  #finish(end: { error?: Error }): void {
    this.#signal.removeEventListener("abort", this.#abort);
    this.#end ??= end;
    this.#wakeReader?.();
  }

  /** Each piece is all that has arrived since the one before. */
  async *#read(): AsyncGenerator<Buffer> {
    try {
      for (;;) {
        this.#signal.throwIfAborted();
        if (this.#unread.length > 0) {
          const bytes = Buffer.concat(this.#unread, this.#unreadBytes);
          this.#unread = [];
          this.#unreadBytes = 0;
          yield bytes;
        } else if (this.#end?.error) throw this.#end.error;
        else if (this.#end) return;
        else if (this.#controller?.paused) this.#controller.resume();
        else await new Promise<void>((resolve) => (this.#wakeReader = resolve));
      }
    } finally {
      if (!this.#end) this.#controller?.abort(new Error("the reply was not read to its end"));
    }
  }
}

/** Resolves when the reply begins. Connection errors are thrown as they are, and redirects are not followed. */
export function postToModel(
  dispatcher: Dispatcher,
  { url, headers, body, signal }: ModelPostRequest,
): Promise<ModelReply> {
  return new Promise((resolve, reject) => {
    const options = { origin: url.origin, path: url.pathname + url.search, method: "POST", headers, body };
    dispatcher.dispatch(options, new ReplyHandler(signal, resolve, reject));
  });
}
