import type { Command } from "commander";
import { createClient } from "../../client/client.js";
import { serveMcpOnStdio } from "../../mcp/stdio.js";
import { parseToolList } from "../../mcp/tools.js";
import { readGlobalFlags } from "../command-helpers.js";
import { printToStderr } from "../output.js";

export function defineMcpCommand(command: Command): void {
  command.option("--tools <names>", "Offer only these tools, such as delegate_task,dispatch_*");
  command.action(({ tools }) => {
    const { call } = createClient({ config: readGlobalFlags(command).config });
    const options = { call, folder: process.cwd(), tools: tools === undefined ? undefined : parseToolList(tools) };
    serveMcpOnStdio(options, (error) => printToStderr(`MCP: ${error.message.slice(0, 500)}`));
  });
}
