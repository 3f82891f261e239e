import { randomUUID } from "node:crypto";
import { isKnownToCodex, supportsApplyPatchTool } from "../../agents/codex-model-catalog.js";
import { maxOutputTokens, preferredProtocol, supportsImageInput } from "../../agents/launch-helpers.js";
import { type ModelConfig, nativeProtocols } from "../../config/models.js";
import { type JsonObject, objectsInArray } from "../../util/json.js";
import type { ToolCall } from "../protocols/neutral-form.js";
import type { AgentRequest } from "./probe-sender.js";
import type { AgentReply } from "./read-agent-reply.js";

// Each shape has the fields, headers and kinds of tool that its CLI sends as agentbox launches it, with short texts.

export const PROBE_TOOL_NAME = "report_number";
export const PROBE_TOOL_ARGUMENT = 42;

const SYSTEM = "You are a coding agent.";
const PROMPT = `Call the tool ${PROBE_TOOL_NAME} with the number ${PROBE_TOOL_ARGUMENT}. Then say done.`;
const RESULT = "Reported.";
const ABOUT = { name: PROBE_TOOL_NAME, description: "Reports a number to the user." };
const SCHEMA = { type: "object", properties: { number: { type: "integer" } }, required: ["number"] };
const LABELLED_SCHEMA = { $schema: "https://json-schema.org/draft/2020-12/schema", ...SCHEMA };
/** A blue square of 64 pixels a side, since some providers refuse a smaller image. */
export const PROBE_PNG_BASE64 =
  "iVBORw0KGgoAAAANSUhEUgAAAEAAAABACAIAAAAlC+aJAAAAT0lEQVR42u3PQQkAAAgEsItiNKMazQi+hcEKLNXzWgQEBAQEBAQEBAQEBAQEBAQEBAQEBAQEBAQEBAQEBAQEBAQEBAQEBAQEBAQEBAQELgt2zgEtldSC/gAAAABJRU5ErkJggg==";
const IMAGE_URL = `data:image/png;base64,${PROBE_PNG_BASE64}`;

/** How one agent talks to a model. */
export interface AgentRequestFormat {
  /** The request whose conversation goes on with `later` after the prompt. */
  request(later: JsonObject[]): AgentRequest;
  /** The model's reply as this agent sends it back, and the results of its calls. */
  answer(reply: AgentReply): JsonObject[];
  /** Whether a result holds an image, as it does when the agent reads one. */
  sendsImage: boolean;
}

type ShapeFor = (model: ModelConfig, name: string) => AgentRequestFormat;

const providerName = (model: ModelConfig, name: string): string => ("model_name" in model ? model.model_name : name);
const cached = (block: JsonObject): JsonObject => ({ ...block, cache_control: { type: "ephemeral" } });
const textBlock = (text: string): JsonObject => ({ type: "text", text });

function messagesAnswer({ entries, calls }: AgentReply, content: unknown): JsonObject[] {
  const results = calls.map(({ id }) => ({ type: "tool_result", tool_use_id: id, content }));
  return [...entries, { role: "user", content: [...results.slice(0, -1), cached(results.at(-1) ?? {})] }];
}

function messagesRequest(fields: JsonObject, later: JsonObject[], betas: string[] = []): AgentRequest {
  const prompt = later.length > 0 ? textBlock(PROMPT) : cached(textBlock(PROMPT));
  const messages = [{ role: "user", content: [prompt] }, ...later];
  const headers = { "anthropic-version": "2023-06-01", ...(betas.length > 0 && { "anthropic-beta": betas.join(",") }) };
  return {
    protocol: "messages",
    headers,
    body: { system: [cached(textBlock(SYSTEM))], messages, stream: true, ...fields },
  };
}

/** Claude Code chooses these by the model's name. For a model that is not Claude, it is told to use none of them. */
function claudeSettings(model: ModelConfig): JsonObject {
  const name = providerName(model, "");
  if (!/claude/i.test(name)) return { max_tokens: maxOutputTokens(model) };
  if (/claude-3/.test(name)) return { max_tokens: model.max_output_tokens ?? 8192 };
  if (/-4(-[015])?(-\d{8})?$/.test(name)) {
    const max_tokens = model.max_output_tokens ?? 32_000;
    return { max_tokens, thinking: { type: "enabled", budget_tokens: max_tokens - 1 } };
  }
  const [usualLimit, effort] = /sonnet-4/.test(name) ? [32_000, "high"] : [128_000, "medium"];
  const max_tokens = model.max_output_tokens ?? usualLimit;
  return { max_tokens, thinking: { type: "adaptive" }, output_config: { effort } };
}

const claude: ShapeFor = (model) => {
  const sendsImage = supportsImageInput(model);
  const image = { type: "image", source: { type: "base64", media_type: "image/png", data: PROBE_PNG_BASE64 } };
  const input_schema = { ...LABELLED_SCHEMA, additionalProperties: false };
  const settings = claudeSettings(model);
  const fields = { tools: [{ ...ABOUT, input_schema }], metadata: { user_id: "agentbox-probe" }, ...settings };
  const betas = [
    "claude-code-20250219",
    "interleaved-thinking-2025-05-14",
    ...(settings.output_config ? ["effort-2025-11-24"] : []),
  ];
  return {
    sendsImage,
    request: (later) => messagesRequest(fields, later, betas),
    answer: (reply) => messagesAnswer(reply, sendsImage ? [textBlock(RESULT), image] : RESULT),
  };
};

const inputMessage = (role: string, text: string): JsonObject => ({
  type: "message",
  id: `msg_${randomUUID()}`,
  role,
  content: [{ type: "input_text", text }],
});

function responsesAnswer({ entries, calls }: AgentReply, output: unknown): JsonObject[] {
  const result = ({ id, kind }: ToolCall): JsonObject => ({
    type: kind === "freeform" ? "custom_tool_call_output" : "function_call_output",
    call_id: id,
    output,
  });
  return [...entries, ...calls.filter(({ kind }) => kind !== "search").map(result)];
}

function responsesRequest(fields: JsonObject, input: JsonObject[], headers = {}): AgentRequest {
  const body = { input, store: false, stream: true, include: ["reasoning.encrypted_content"], ...fields };
  return { protocol: "responses", headers, body };
}

const FUNCTION = { type: "function", ...ABOUT, strict: false, parameters: { ...SCHEMA, additionalProperties: false } };
const FREEFORM = {
  type: "custom",
  name: "apply_patch",
  description: "Edits files.",
  format: { type: "grammar", syntax: "lark", definition: "start: /[\\s\\S]+/" },
};
const TOOL_SEARCH = {
  type: "tool_search",
  execution: "client",
  description: "Finds more tools.",
  parameters: {
    type: "object",
    properties: { query: { type: "string" } },
    required: ["query"],
    additionalProperties: false,
  },
};
const namespace = (name: string, tools: JsonObject[], description = ""): JsonObject => ({
  type: "namespace",
  name,
  description,
  tools,
});

/** Codex has a catalogue of OpenAI's models. It gives the newest of them their tools in the input. */
const codex: ShapeFor = (model, name) => {
  const sendsImage = supportsImageInput(model);
  const isKnown = isKnownToCodex(providerName(model, name));
  const isLite = /^gpt-(5\.[6-9]|[6-9])/.test(providerName(model, name));
  const tools = isKnown
    ? [FUNCTION, FREEFORM, ...(isLite ? [] : [TOOL_SEARCH])]
    : [
        FUNCTION,
        ...(supportsApplyPatchTool(model, providerName(model, name)) ? [FREEFORM] : []),
        namespace(
          "message_user",
          [{ ...FUNCTION, name: "ask", description: "Asks the user a question." }],
          "Questions.",
        ),
      ];
  const reasoning = isLite ? { effort: "low", context: "all_turns" } : { effort: "medium" };
  const opening = [
    ...(isLite ? [{ type: "additional_tools", role: "developer", tools: [namespace("functions", tools)] }] : []),
    inputMessage("developer", SYSTEM),
    inputMessage("user", PROMPT),
  ];
  const fields = {
    ...(!isLite && { tools }),
    tool_choice: "auto",
    parallel_tool_calls: !isLite,
    prompt_cache_key: randomUUID(),
    ...(isKnown ? { reasoning, text: { verbosity: "low" } } : { reasoning: { summary: "auto" } }),
  };
  const headers = isLite ? { "x-openai-internal-codex-responses-lite": "true" } : {};
  const image = { type: "input_image", image_url: IMAGE_URL, detail: "high" };
  return {
    sendsImage,
    request: (later) => responsesRequest(fields, [...opening, ...later], headers),
    answer: (reply) => responsesAnswer(reply, sendsImage ? [{ type: "input_text", text: RESULT }, image] : RESULT),
  };
};

function chatShape(
  opening: JsonObject[],
  parameters: JsonObject,
  keepsReasoning: boolean,
  more: JsonObject = {},
): AgentRequestFormat {
  const tools = [{ type: "function", function: { ...ABOUT, parameters } }];
  const fields = { tools, stream: true, stream_options: { include_usage: true }, ...more };
  const keep = ({ role, content, tool_calls, reasoning_content }: JsonObject): JsonObject => ({
    role,
    content: content ?? "",
    tool_calls: objectsInArray(tool_calls).map(({ extra_content: _, ...call }) => call),
    ...(keepsReasoning && { reasoning_content }),
  });
  return {
    sendsImage: false,
    request: (later) => ({
      protocol: "chat",
      headers: {},
      body: { messages: [...opening, { role: "user", content: PROMPT }, ...later], ...fields },
    }),
    answer: ({ entries, calls }) => [
      ...entries.map(keep),
      ...calls.map(({ id }) => ({ role: "tool", tool_call_id: id, content: RESULT })),
    ],
  };
}

/** Grok is told to speak the model's own protocol. */
const grok: ShapeFor = (model) => {
  const protocols = nativeProtocols(model);
  if (protocols.includes("chat")) return chatShape([{ role: "system", content: SYSTEM }], LABELLED_SCHEMA, true);
  if (protocols.includes("messages")) {
    const fields = { tools: [{ ...ABOUT, input_schema: LABELLED_SCHEMA }], max_tokens: maxOutputTokens(model) };
    return {
      sendsImage: false,
      request: (later) => messagesRequest(fields, later),
      answer: (reply) => messagesAnswer(reply, RESULT),
    };
  }
  const opening = [
    { type: "message", role: "system", content: SYSTEM },
    { type: "message", role: "user", content: PROMPT },
  ];
  const fields = {
    tools: [{ type: "function", ...ABOUT, parameters: LABELLED_SCHEMA }],
    reasoning: { summary: "concise" },
    prompt_cache_key: randomUUID(),
    max_output_tokens: model.max_output_tokens && maxOutputTokens(model),
  };
  return {
    sendsImage: false,
    request: (later) => responsesRequest(fields, [...opening, ...later]),
    answer: (reply) =>
      responsesAnswer(reply, RESULT).map(({ id, status: _, ...item }) =>
        item.type === "reasoning" ? { id, ...item } : item,
      ),
  };
};

/** pi too speaks the model's own protocol. It always names an output limit, and can show the model an image. */
const pi: ShapeFor = (model) => {
  const sendsImage = supportsImageInput(model);
  const [protocol, limit] = [preferredProtocol(model), maxOutputTokens(model)];
  if (protocol === "messages") {
    const fields = {
      tools: [cached({ ...ABOUT, input_schema: SCHEMA, eager_input_streaming: true })],
      max_tokens: limit,
    };
    const image = { type: "image", source: { type: "base64", media_type: "image/png", data: PROBE_PNG_BASE64 } };
    return {
      sendsImage,
      request: (later) => messagesRequest(fields, later),
      answer: (reply) => messagesAnswer(reply, sendsImage ? [textBlock(RESULT), image] : RESULT),
    };
  }
  if (protocol === "responses") {
    const opening = [
      { role: "system", content: SYSTEM },
      { role: "user", content: [{ type: "input_text", text: PROMPT }] },
    ];
    const tools = [{ type: "function", ...ABOUT, parameters: SCHEMA }];
    const fields = { tools, prompt_cache_key: randomUUID(), max_output_tokens: limit };
    const image = { type: "input_image", image_url: IMAGE_URL, detail: "auto" };
    return {
      sendsImage,
      request: (later) => responsesRequest(fields, [...opening, ...later]),
      answer: (reply) => responsesAnswer(reply, sendsImage ? [{ type: "input_text", text: RESULT }, image] : RESULT),
    };
  }
  const chat = chatShape([{ role: "system", content: SYSTEM }], SCHEMA, true, { max_tokens: limit });
  const image = {
    role: "user",
    content: [textBlock("The image:"), { type: "image_url", image_url: { url: IMAGE_URL } }],
  };
  return { ...chat, sendsImage, answer: (reply) => [...chat.answer(reply), ...(sendsImage ? [image] : [])] };
};

/** `command` stands for any CLI that speaks plain Chat Completions. It comes last, as the plainest. */
export const AGENT_REQUEST_FORMATS: Record<string, ShapeFor> = {
  claude,
  codex,
  grok,
  pi,
  command: () => chatShape([], SCHEMA, false),
};
