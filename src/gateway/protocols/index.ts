import type { WireProtocol } from "../../config/models.js";
import { chat } from "./chat/index.js";
import { messages } from "./messages/index.js";
import type { Protocol } from "./protocol.js";
import { responses } from "./responses/index.js";

const BY_NAME: Record<WireProtocol, Protocol> = { messages, chat, responses };
const PROTOCOLS = Object.values(BY_NAME);

export function protocolNamed(name: WireProtocol): Protocol {
  return BY_NAME[name];
}

export const NO_SUCH_ROUTE = `The gateway has no such route; POST to one of ${PROTOCOLS.map(({ path }) => path).join(", ")}.`;

export interface Route {
  /** The dialect of its errors, also where the path does not belong to one protocol. */
  protocol: Protocol;
  action: "generate" | "count" | "models" | "unknown";
}

export function findRoute(method: string | undefined, url = ""): Route {
  const [path] = url.split("?", 1);
  if (method === "GET" && path === "/v1/models") return { protocol: chat, action: "models" };
  for (const protocol of method === "POST" ? PROTOCOLS : []) {
    if (path === protocol.path) return { protocol, action: "generate" };
    if (path === protocol.count?.path) return { protocol, action: "count" };
  }
  return { protocol: messages, action: "unknown" };
}

/** OpenAI and Anthropic list models at the same path, so this has the fields of both. */
export function modelList(id: string): object {
  const openai = { id, object: "model", created: 0, owned_by: "agentbox" };
  const anthropic = { type: "model", display_name: id, created_at: new Date(0).toISOString() };
  return { object: "list", data: [{ ...openai, ...anthropic }], has_more: false, first_id: id, last_id: id };
}
