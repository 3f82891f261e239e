import { once } from "node:events";
import { type AddressInfo, connect, createServer } from "node:net";
import { pipeline } from "node:stream";
import { GIT_PROXY_PATH } from "../../contract/internal/helper-constants.js";
import type { Git } from "../git/git-runner.js";

/** Lets this git use HTTP. It has no login to offer, and the gateway follows the redirects. */
export function withHttpAllowed(git: Git): Git {
  const env = { ...git.options.env, GIT_ALLOW_PROTOCOL: "http", GIT_TERMINAL_PROMPT: "0" };
  const config = {
    ...git.options.config,
    "http.followRedirects": "false",
    "gc.auto": "0",
    "maintenance.auto": "false",
  };
  return git.with({ env, config });
}

/** Git cannot speak HTTP over a Unix socket, so this relays the gateway's socket on the container's own loopback. */
export async function withGatewayRelayUrl<T>(socket: string, use: (url: string) => Promise<T>): Promise<T> {
  const relay = createServer((client) => pipeline(client, connect(socket), client, () => {}));
  await once(relay.listen(0, "127.0.0.1"), "listening");
  try {
    return await use(`http://127.0.0.1:${(relay.address() as AddressInfo).port}${GIT_PROXY_PATH}`);
  } finally {
    relay.close();
  }
}
