import { argumentsOf, type Reply, type ToolCall } from "../reply.js";
import { formatData } from "../sse.js";

function callOf(call: ToolCall): object {
  const called = { name: call.name, arguments: JSON.stringify(argumentsOf(call)) };
  return { id: `call_${call.id}`, type: "function", function: called };
}

function headOf({ id, createdAt, model }: Reply, object: string): object {
  return { id: `chatcmpl-${id}`, object, created: createdAt, model };
}

function usageOf({ usage: { input_tokens, output_tokens } }: Reply): object {
  return { prompt_tokens: input_tokens, completion_tokens: output_tokens, total_tokens: input_tokens + output_tokens };
}

function finishOf({ calls }: Reply): string {
  return calls.length > 0 ? "tool_calls" : "stop";
}

export function writeBody(reply: Reply): object {
  const { text, calls } = reply;
  const said = calls.length > 0 ? { content: text || null, tool_calls: calls.map(callOf) } : { content: text };
  const message = { role: "assistant", refusal: null, ...said };
  const choice = { index: 0, message, logprobs: null, finish_reason: finishOf(reply) };
  return { ...headOf(reply, "chat.completion"), choices: [choice], usage: usageOf(reply) };
}

export function writeStream(reply: Reply): string {
  const head = headOf(reply, "chat.completion.chunk");
  const chunk = (delta: object, finish: string | null = null): string =>
    formatData({ ...head, choices: [{ index: 0, delta, finish_reason: finish }] });
  return [
    chunk({ role: "assistant", content: reply.text }),
    ...reply.calls.map((call, index) => chunk({ tool_calls: [{ index, ...callOf(call) }] })),
    chunk({}, finishOf(reply)),
    formatData({ ...head, choices: [], usage: usageOf(reply) }),
    "data: [DONE]\n\n",
  ].join("");
}
