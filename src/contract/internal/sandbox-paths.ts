import type { ToolchainName } from "../identifiers.js";

/** Paths and addresses as a sandbox sees them. Ours are under a dot folder, which no image or repository root uses. */
export const SANDBOX_LAYOUT = {
  workspace: "/workspace",
  home: "/home/agent",
  /** A built-in agent's own settings. It starts empty, whatever set-up left in the home folder. */
  agentConfig: "/home/agent/.agent",
  /** The init program and the built-in agents. */
  tools: "/.agentbox/tools",
  /** Where the operator's Antigravity binary is mounted. */
  agy: "/.agentbox/agy/agy",
  /** The run's prompt, which is also stdin. */
  prompt: "/.agentbox/io/stdin",
  socketDir: "/.agentbox/gateway",
  socket: "/.agentbox/gateway/llm.sock",
  /** Where the init program relays loopback TCP to the socket. Unusual, to stay clear of a project's own servers. */
  relayPort: 6400,
  baseUrl: "http://127.0.0.1:6400",
} as const;

/** Conda packages contain their own path, so a toolchain must be used where it was installed. */
export function toolchainSandboxPath(tool: ToolchainName): string {
  return `/.agentbox/toolchains/${tool}`;
}
