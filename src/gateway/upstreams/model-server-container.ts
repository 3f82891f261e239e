import { lstatSync } from "node:fs";
import { type Dispatcher, request } from "undici";
import { type ContainerModel, describeModelServer, nativeProtocols } from "../../config/models.js";
import { AgentboxError } from "../../contract/errors.js";
import { GatewayError } from "../gateway-error.js";
import { modelTraitsFromConfig } from "../protocols/fit-request-to-model.js";
import { brokenReplyError, connectFailureReason } from "./errors.js";
import type { HttpPools } from "./http-pools.js";
import { postToModel } from "./post-to-model.js";
import { MAX_ERROR_BODY_BYTES, readBodyText } from "./reply-body.js";
import type { Upstream, UpstreamReply, UpstreamRequest } from "./upstream-interface.js";

export const CONTAINER_URL_ORIGIN = "http://localhost";
/** While vLLM loads, its socket may accept a connection and never answer. */
export const CONTAINER_ANSWER_TIMEOUT_MS = 5000;

export function containerDispatcher(socketPath: string, pools: HttpPools): Dispatcher {
  // The container writes this folder, and a link there could lead to any socket of the host.
  if (lstatSync(socketPath, { throwIfNoEntry: false })?.isSocket()) return pools.dispatcherAt(socketPath);
  throw Object.assign(new Error("there is no socket"), { code: "ECONNREFUSED" });
}

export interface ModelServerConnection {
  /** Resolves with undefined if the server does not answer. */
  get(path: string): Promise<{ status: number; text: string } | undefined>;
  /** What the backends share. Each adds its own ways. */
  upstream: Upstream;
}

/** A model server's container, reached over the socket that the launcher gave it. */
export function connectToContainer(
  name: string,
  model: ContainerModel,
  socketPath: string,
  pools: HttpPools,
): ModelServerConnection {
  const server = describeModelServer(`model ${name}`, model);
  const notRunning = `${server} is not running; \`agentbox models\` shows its state.`;

  const get = async (path: string): Promise<{ status: number; text: string } | undefined> => {
    try {
      const reply = await request(CONTAINER_URL_ORIGIN + path, {
        dispatcher: containerDispatcher(socketPath, pools),
        signal: AbortSignal.timeout(CONTAINER_ANSWER_TIMEOUT_MS),
      });
      return { status: reply.statusCode, text: await readBodyText(reply.body, MAX_ERROR_BODY_BYTES) };
    } catch {
      return undefined;
    }
  };

  const post = async ({ protocol, body, headers: own, signal }: UpstreamRequest): Promise<UpstreamReply> => {
    const headers = { ...own, "content-type": "application/json" };
    try {
      const url = new URL(protocol.path, CONTAINER_URL_ORIGIN);
      return await postToModel(containerDispatcher(socketPath, pools), { url, headers, body, signal });
    } catch (error) {
      if (connectFailureReason(error) === undefined) throw brokenReplyError(name, String(error), undefined);
      throw new GatewayError("unavailable", notRunning, {
        problem: { kind: "backend_unavailable", message: notRunning },
      });
    }
  };

  const upstream: Upstream = {
    name,
    protocols: nativeProtocols(model),
    upstreamModel: name,
    ...modelTraitsFromConfig(model),
    contextWindow: model.context_window,
    vision: model.vision,
    tokenParam: "max_tokens",
    check: async (): Promise<void> => {
      const status = (await get("/health"))?.status;
      if (status === 200) return;
      const state = status ? `is not healthy (status ${status})` : "does not answer yet";
      throw new AgentboxError("backend_unavailable", `${server} ${state}.`);
    },
    send: post,
  };
  return { get, upstream };
}
