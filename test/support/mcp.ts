import { Client } from "@modelcontextprotocol/client";
import { StdioClientTransport } from "@modelcontextprotocol/client/stdio";

/** The official MCP client on a stack's `agentbox mcp`. `tool` gives a result's structured content, or throws. */
export async function connectMcp(stack, args = []) {
  const [command, ...prefix] = stack.command;
  const client = new Client({ name: "test-planner", version: "1.0.0" });
  await client.connect(
    new StdioClientTransport({ command, args: [...prefix, "mcp", ...args], env: stack.env, cwd: stack.dir }),
  );
  return {
    client,
    async tool(name, parameters = {}, options = {}) {
      const result = await client.callTool({ name, arguments: parameters }, { timeout: 110_000, ...options });
      if (result.isError) throw new Error(result.content[0].text);
      return result.structuredContent;
    },
    [Symbol.asyncDispose]: () => client.close(),
  };
}
