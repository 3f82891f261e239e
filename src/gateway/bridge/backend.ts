export interface UpstreamCall {
  body: string;
  headers: Record<string, string>;
  /** A likely count of the prompt's tokens, within its reservation. */
  inputEstimate: number;
  signal: AbortSignal;
}

export interface UpstreamReply {
  status: number;
  headers: Record<string, string | string[] | undefined>;
  /** Leaving the loop early cancels the request. */
  body: AsyncIterable<Uint8Array> | Iterable<Uint8Array>;
  /** The key that was sent, to be taken out of whatever comes back. */
  key?: string | undefined;
}

/** One configured model, wherever it runs. */
export interface Backend {
  /** Its name in the config. */
  name: string;
  /** The name that every request is pinned to. */
  upstreamModel: string;
  contextWindow: number | undefined;
  /** Throws `backend_unavailable` with the cause if it cannot serve a task. */
  check(): Promise<void> | void;
  send(call: UpstreamCall): Promise<UpstreamReply>;
}
