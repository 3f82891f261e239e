import { getProtocol } from "../../dist/gateway/protocols/route-table.js";

const TOOLS = 20;
const prose = (chars) =>
  'Read a file before you edit it — and say "why" in one line.\nKeep to the style of the code around it. '
    .repeat(chars / 100)
    .slice(0, chars);
const listing = (turn) =>
  Array.from(
    { length: 10 + ((turn * 37) % 80) },
    (_, line) => `${line + 1}\t  const value${line} = await read(options, "file-${turn}"); // may be empty`,
  ).join("\n");

function toolOf(n) {
  const field = { type: "string", description: prose(100) };
  const schema = { type: "object", properties: { path: field, pattern: field, text: field }, required: ["path"] };
  return { kind: "function", name: `tool_${n}`, description: prose(1500), schema };
}

function exchangeOf(turn) {
  const id = `call_${turn}`;
  const input = JSON.stringify({ path: `src/file-${turn}.ts`, pattern: "read" });
  const call = { type: "call", kind: "function", id, name: `tool_${turn % TOOLS}`, input };
  return [
    { role: "assistant", parts: [{ type: "text", text: prose(200) }, call] },
    { role: "user", parts: [{ type: "result", id, content: [{ type: "text", text: listing(turn) }] }] },
  ];
}

/** A coding agent's streamed request of about that size: instructions, 20 tools, and calls that read source files. */
export function agentRequest(protocol, bytes, outputLimit = 32_000) {
  const [system, tools] = [[prose(12_000)], Array.from({ length: TOOLS }, (_, n) => toolOf(n))];
  const turns = [{ role: "user", parts: [{ type: "text", text: prose(500) }] }];
  const conversation = { system, tools, turns, outputLimit, stream: true };
  const write = () => JSON.stringify(getProtocol(protocol).writeRequest(conversation, { upstreamModel: "model" }));
  for (let size = write().length; size < bytes; ) {
    const exchange = exchangeOf(turns.length);
    turns.push(...exchange);
    size += JSON.stringify(exchange).length;
  }
  return Buffer.from(write());
}
