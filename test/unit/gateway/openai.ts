import OpenAI from "openai";
import { Agent, fetch } from "undici";
import { onTestFinished } from "vitest";
import { setUp } from "./harness.js";

export const PATHS = { messages: "/v1/messages", chat: "/v1/chat/completions", responses: "/v1/responses" };
export const LIMIT_FIELDS = { chat: "max_tokens", responses: "max_output_tokens" };

const hello = [{ role: "user", content: "Hello" }];
export const BODIES = {
  messages: { max_tokens: 100, messages: hello },
  chat: { messages: hello },
  responses: { input: hello },
};

/** A run on the model that speaks `protocol`, with a plain `send` and the official client. */
export async function openOn(protocol, { grant = {}, ...options } = {}) {
  const gateway = await setUp(options);
  const run = await gateway.open({ model: protocol, ...grant });
  const dispatcher = new Agent({ connect: { socketPath: run.socketPath } });
  onTestFinished(() => dispatcher.destroy());
  const client = new OpenAI({
    apiKey: run.token,
    baseURL: "http://localhost/v1",
    organization: null,
    project: null,
    maxRetries: 0,
    fetch,
    fetchOptions: { dispatcher },
  });
  const body = (fields) => ({ model: "any", ...BODIES[protocol], ...fields });
  const send = (fields = {}, headers = {}) => run.post(body(fields), { path: PATHS[protocol], headers });
  /** The same through the official client, which streams if asked to and gives the whole reply. */
  const create = ({ stream, ...fields } = {}) => {
    const api = protocol === "chat" ? client.chat.completions : client.responses;
    if (!stream) return api.create(body(fields));
    return api.stream(body(fields))[protocol === "chat" ? "finalChatCompletion" : "finalResponse"]();
  };
  return { ...gateway, run, client, body, send, create, sent: () => gateway.upstream.requests.at(-1) };
}

export const eventsOf = (text) => [...text.matchAll(/^data: (\{.*)$/gm)].map(([, data]) => JSON.parse(data));
