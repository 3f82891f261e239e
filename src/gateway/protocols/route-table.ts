import type { WireProtocol } from "../../config/models.js";
import { chatProtocol } from "./chat/chat-protocol.js";
import { messagesProtocol } from "./messages/messages-protocol.js";
import type { Protocol } from "./protocol-interface.js";
import { responsesProtocol } from "./responses/responses-protocol.js";

const BY_NAME: Record<WireProtocol, Protocol> = {
  messages: messagesProtocol,
  chat: chatProtocol,
  responses: responsesProtocol,
};
const PROTOCOLS = Object.values(BY_NAME);

export function getProtocol(name: WireProtocol): Protocol {
  return BY_NAME[name];
}

export const UNKNOWN_ROUTE_MESSAGE = `The gateway has no such route; POST to one of ${PROTOCOLS.map(({ path }) => path).join(", ")}.`;

export interface GatewayRoute {
  /** The dialect of its errors, also where the path does not belong to one protocol. */
  protocol: Protocol;
  action: "generate" | "count" | "models" | "unknown";
}

export function findRoute(method: string | undefined, url = ""): GatewayRoute {
  const [path] = url.split("?", 1);
  if (method === "GET" && path === "/v1/models") return { protocol: chatProtocol, action: "models" };
  for (const protocol of method === "POST" ? PROTOCOLS : []) {
    if (path === protocol.path) return { protocol, action: "generate" };
    if (path === protocol.count?.path) return { protocol, action: "count" };
  }
  return { protocol: messagesProtocol, action: "unknown" };
}

/** OpenAI and Anthropic list models at the same path, so this has the fields of both. */
export function modelListResponse(id: string): object {
  const openai = { id, object: "model", created: 0, owned_by: "agentbox" };
  const anthropic = { type: "model", display_name: id, created_at: new Date(0).toISOString() };
  return { object: "list", data: [{ ...openai, ...anthropic }], has_more: false, first_id: id, last_id: id };
}
