import { messages } from "./messages/index.js";
import type { Protocol } from "./protocol.js";

const PROTOCOLS = [messages];

export interface Route {
  /** For an unknown path, the dialect in which to say so. */
  protocol: Protocol;
  action: "generate" | "count" | "unknown";
}

export function findRoute(method: string | undefined, url = ""): Route {
  const [path] = url.split("?", 1);
  for (const protocol of method === "POST" ? PROTOCOLS : []) {
    if (path === protocol.path) return { protocol, action: "generate" };
    if (path === protocol.count?.path) return { protocol, action: "count" };
  }
  return { protocol: messages, action: "unknown" };
}
