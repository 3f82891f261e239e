import { once } from "node:events";
import { createServer } from "node:http";
import { expect, onTestFinished, test } from "vitest";
import { ollamaReplyToChatStream, toOllamaRequest } from "../../../src/gateway/upstreams/ollama/translate-chat.js";
import { readBodyText } from "../../../src/gateway/upstreams/reply-body.js";
import { setUp } from "./harness.js";

const PLAIN = { capabilities: ["tools"], family: "llama" };
const tools = [{ type: "function", function: { name: "run", parameters: { properties: { any: true } } } }];

test("calls, results and images take their native form", () => {
  const image = { type: "image_url", image_url: { url: "data:image/png;base64,AAAA" } };
  const messages = [
    { role: "user", content: [{ type: "text", text: "Look." }, image] },
    { role: "assistant", reasoning: "Hm.", tool_calls: [{ id: "a", function: { name: "run", arguments: '{"n":1}' } }] },
    { role: "tool", tool_call_id: "a", content: "done" },
  ];
  expect(toOllamaRequest({ messages, tools, stop: "END", max_tokens: 7 }, PLAIN)).toEqual({
    messages: [
      { role: "user", content: "Look.", images: ["AAAA"] },
      {
        role: "assistant",
        content: "",
        thinking: "Hm.",
        tool_calls: [{ id: "a", function: { name: "run", arguments: { n: 1 } } }],
      },
      { role: "tool", content: "done", tool_call_id: "a", tool_name: "run" },
    ],
    tools: [{ type: "function", function: { name: "run", parameters: { properties: { any: {} } } } }],
    options: { stop: ["END"], num_predict: 7 },
  });
});

test("a schema is enforced alone, and asked for in words beside tools", () => {
  const response_format = { type: "json_schema", json_schema: { schema: { required: ["n"] } } };
  expect(toOllamaRequest({ messages: [], response_format }, PLAIN).format).toEqual({ required: ["n"] });
  const { format, messages } = toOllamaRequest({ messages: [], response_format, tools }, PLAIN);
  expect([format, messages]).toEqual([undefined, [{ role: "system", content: expect.stringContaining('["n"]') }]]);
});

test.each([
  ["high", PLAIN, undefined],
  ["high", { capabilities: ["thinking"], family: "qwen3" }, true],
  ["none", { capabilities: ["thinking"], family: "qwen3" }, false],
  ["xhigh", { capabilities: ["thinking"], family: "gptoss" }, "high"],
])("effort %s for %j becomes %s", (reasoning_effort, traits, think) => {
  expect(toOllamaRequest({ messages: [], reasoning_effort }, traits).think).toBe(think);
});

test("a reply survives any split, and has no end unless Ollama's had one", async () => {
  const bytes = Buffer.from('{"message":{"content":"é"}}\n');
  const stream = await readBodyText(ollamaReplyToChatStream([...bytes].map((byte) => Buffer.from([byte]))), 10_000);
  expect(stream).toContain('"content":"é"');
  expect(stream).not.toMatch(/finish_reason|DONE/);
});

test.each([
  [{ version: "0.11.4" }, /upgrade it/],
  [{ version: "0.24.0", remote_host: "https://cloud.invalid" }, /cloud model/],
  [{}, /does not answer as Ollama does/],
])("a server that answers %j is refused", async (answer, cause) => {
  const server = createServer((_request, response) => response.end(JSON.stringify(answer))).listen(0, "127.0.0.1");
  await once(server, "listening");
  onTestFinished(() => server.close());
  const endpoint = `http://127.0.0.1:${server.address().port}`;
  const { api } = await setUp({ models: { local: { backend: "ollama", ollama_model: "alias", endpoint } } });
  await expect(api("check_model", { model: "local" })).rejects.toThrow(cause);
});
