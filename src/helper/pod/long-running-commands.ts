import { rmSync } from "node:fs";
import { SANDBOX_LAYOUT } from "../../contract/internal/sandbox-paths.js";
import { followOutput } from "./follow-output.js";
import { startRelay } from "./gateway-relay.js";
import { RELAY_GREETING_FILE, RELAY_LISTENING_FILE } from "./pod-paths.js";

/** The main process of a pod's `helper` container. It lasts until the pod is deleted. */
export async function runRelayCommand([host = "", port, socket = ""]: string[]): Promise<void> {
  // PID 1 gets no signal that it does not handle.
  process.on("SIGTERM", () => process.exit());
  rmSync(socket, { force: true });
  await startRelay({
    gateway: { host, port: Number(port) },
    listen: [{ host: "127.0.0.1", port: SANDBOX_LAYOUT.relayPort }, { path: socket }],
    greetingFile: RELAY_GREETING_FILE,
    listeningFile: RELAY_LISTENING_FILE,
  });
}

export function runFollowOutputCommand([request = ""]: string[]): Promise<void> {
  return followOutput(JSON.parse(request), process.stdin, process.stdout);
}
