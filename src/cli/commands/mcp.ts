import type { Command } from "commander";
import { createClient } from "../../client/client.js";
import { serveMcpOnStdio } from "../../mcp/stdio.js";
import { selectTools } from "../../mcp/tools.js";
import { globalsOf } from "../command.js";
import { note } from "../output.js";

export function define(command: Command): void {
  command.option("--tools <names>", "Serve only these, such as delegate_task,dispatch_*");
  command.action(({ tools }) => {
    const { call } = createClient({ config: globalsOf(command).config });
    const options = { call, folder: process.cwd(), tools: tools === undefined ? undefined : selectTools(tools) };
    serveMcpOnStdio(options, (error) => note(`MCP: ${error.message.slice(0, 500)}`));
  });
}
