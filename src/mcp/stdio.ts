import { StdioServerTransport, serveStdio } from "@modelcontextprotocol/server/stdio";
import { MIB } from "../util/units.js";
import { createMcpServer, type McpOptions } from "./server.js";

/** Well above the prompt limit, so that a task that is too long is refused and does not end the connection. */
const MAX_MESSAGE_BYTES = 64 * MIB;

/** Serves the tools until stdin ends. stdout carries nothing but the protocol. */
export function serveMcpOnStdio(options: McpOptions, onerror: (error: Error) => void): void {
  const transport = new StdioServerTransport(process.stdin, process.stdout, { maxBufferSize: MAX_MESSAGE_BYTES });
  serveStdio(() => createMcpServer(options), { transport, onerror });
}
