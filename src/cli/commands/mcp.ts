import type { Command } from "commander";
import { createClient } from "../../client/client.js";
import { globalsOf } from "../command.js";
import { note } from "../output.js";

export function define(command: Command): void {
  command.action(async () => {
    const { serveMcpOnStdio } = await import("../../mcp/stdio.js");
    const { call } = createClient({ config: globalsOf(command).config });
    serveMcpOnStdio({ call, folder: process.cwd() }, (error) => note(`MCP: ${error.message.slice(0, 500)}`));
  });
}
