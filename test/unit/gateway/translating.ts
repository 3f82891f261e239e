// Drives the translator and the relay without sockets, with the official clients at the agent's end.
import Anthropic from "@anthropic-ai/sdk";
import OpenAI from "openai";
import { expect } from "vitest";
import { ReplyEndingTracker } from "../../../src/gateway/protocols/reply-ending-tracker.js";
import { getProtocol } from "../../../src/gateway/protocols/route-table.js";
import { RequestTranslator } from "../../../src/gateway/protocols/translation/request-translator.js";
import { ReplyMender } from "../../../src/gateway/replies/reply-mender.js";
import { relayReply } from "../../../src/gateway/runs/relay-reply.js";
import { chat } from "../../support/upstream-chat.js";
import { messages } from "../../support/upstream-messages.js";
import { responses } from "../../support/upstream-responses.js";
import { KEY } from "./harness.js";

export const UPSTREAMS = { messages, chat, responses };
export const NAMES = Object.keys(UPSTREAMS);
export const PAIRS = NAMES.flatMap((client) => NAMES.map((upstream) => [client, upstream]));
export const TRANSLATED = PAIRS.filter(([client, upstream]) => client !== upstream);
export const USAGE = { input_tokens: 27, cache_read_tokens: 100, cache_write_tokens: 5, output_tokens: 47 };

/** The request that goes upstream, which a strict provider must accept. */
export function route(client, upstream, body, { translator = new RequestTranslator(), ...model } = {}) {
  const target = { upstreamModel: "pinned", tokenParam: "max_tokens", protocols: [upstream], ...model };
  const request = translator.route(getProtocol(client), JSON.parse(JSON.stringify(body)), {}, target);
  const sent = JSON.parse(request.serialise(request.outputLimit));
  expect(UPSTREAMS[upstream].mistakeIn({ headers: request.headers, body: sent })).toBeUndefined();
  return { request, sent };
}

/** What the client gets for these chunks from the upstream. `mend` turns mending on, and has the mender's options. */
export async function convert(client, upstream, body, chunks, { mend, ...options } = {}) {
  const { request, sent } = route(client, upstream, body, options);
  const meter = request.upstream.createMeter();
  const content = new ReplyEndingTracker();
  const writes = [];
  const responder = { sendEvents: (events) => writes.push(events) };
  const reply = { status: 200, headers: {}, body: chunks.map((chunk) => Buffer.from(chunk)), key: KEY };
  const mends = [];
  const settings = { offer: request.offer, count: (kind) => mends.push(kind) };
  const mender = mend && new ReplyMender({ ...settings, isLive: true, habits: { omitsOpeningTag: false }, ...mend });
  const whole = await relayReply("m", reply, { meter, responder, request, content, mender });
  return { sent, writes, output: whole ?? writes.join(""), reading: meter.reading, ending: content.ending, mends };
}

const schema = { type: "object", properties: { q: { type: "string" } } };
const parse = (text) => JSON.parse(text);

/** For each protocol: how its official client asks, what it makes of a reply, and how it goes on. */
export const CLIENTS = {
  messages: {
    opening: (names) => ({
      max_tokens: 100,
      system: "Be brief.",
      tools: names.map((name) => ({ name, input_schema: schema })),
      messages: [{ role: "user", content: "Hello" }],
    }),
    ask(options, { stream, ...body }) {
      const api = new Anthropic({ ...options, authToken: null }).messages;
      return stream ? api.stream(body).finalMessage() : api.create(body);
    },
    view: ({ content, stop_reason, usage }) => ({
      text: content.map(({ text }) => text ?? "").join(""),
      calls: content.filter(({ type }) => type === "tool_use").map(({ id, name, input }) => ({ id, name, input })),
      stop: { end_turn: "end", tool_use: "calls", max_tokens: "length", refusal: "filter" }[stop_reason],
      tokens: [
        usage.input_tokens + usage.cache_read_input_tokens + usage.cache_creation_input_tokens,
        usage.output_tokens,
      ],
    }),
    extend(body, { content }, results) {
      const blocks = results.map(([tool_use_id, content]) => ({ type: "tool_result", tool_use_id, content }));
      body.messages.push({ role: "assistant", content }, { role: "user", content: blocks.length ? blocks : "More" });
    },
  },
  chat: {
    opening: (names) => ({
      tools: names.map((name) => ({ type: "function", function: { name, parameters: schema } })),
      messages: [
        { role: "system", content: "Be brief." },
        { role: "user", content: "Hello" },
      ],
    }),
    ask(options, { stream, ...body }) {
      const api = new OpenAI(options).chat.completions;
      if (!stream) return api.create(body);
      return api.stream({ ...body, stream_options: { include_usage: true } }).finalChatCompletion();
    },
    view: ({ choices: [{ message, finish_reason }], usage }) => ({
      text: message.content ?? "",
      calls: (message.tool_calls ?? []).map(({ id, function: f }) => ({ id, name: f.name, input: parse(f.arguments) })),
      stop: { stop: "end", tool_calls: "calls", length: "length", content_filter: "filter" }[finish_reason],
      tokens: [usage.prompt_tokens, usage.completion_tokens],
    }),
    extend(body, { choices: [{ message }] }, results) {
      const answers = results.map(([tool_call_id, content]) => ({ role: "tool", tool_call_id, content }));
      body.messages.push(message, ...(answers.length ? answers : [{ role: "user", content: "More" }]));
    },
  },
  responses: {
    opening: (names) => ({
      instructions: "Be brief.",
      tools: names.map((name) => ({ type: "function", name, parameters: schema })),
      input: [{ role: "user", content: "Hello" }],
    }),
    ask(options, { stream, ...body }) {
      const api = new OpenAI(options).responses;
      return stream ? api.stream(body).finalResponse() : api.create(body);
    },
    view({ output, incomplete_details, usage }) {
      const calls = output.filter(({ type }) => type === "function_call");
      const cut = { max_output_tokens: "length", content_filter: "filter" }[incomplete_details?.reason];
      return {
        text: output.map((item) => (item.type === "message" ? item.content[0].text : "")).join(""),
        calls: calls.map((call) => ({ id: call.call_id, name: call.name, input: parse(call.arguments) })),
        stop: cut ?? (calls.length ? "calls" : "end"),
        tokens: [usage.input_tokens, usage.output_tokens],
      };
    },
    extend(body, { output }, results) {
      const answers = results.map(([call_id, output]) => ({ type: "function_call_output", call_id, output }));
      body.input.push(...output, ...(answers.length ? answers : [{ role: "user", content: "More" }]));
    },
  },
};

/** One client's conversation. Each request meets a new translator, as after a restart, unless one is given. */
export function talk(client, upstream, { stream = true, tools = ["run", "read"], ...options } = {}) {
  const { opening, ask, view, extend } = CLIENTS[client];
  const body = { model: "any", ...opening(tools) };
  let turns = 0;
  const conversation = {
    body,
    /** Has the upstream answer with a scripted turn, or with these chunks. */
    async reply(turn) {
      const asked = { stream_options: { include_usage: true } };
      const made =
        !Array.isArray(turn) && UPSTREAMS[upstream].reply(turn, { body: asked, usage: USAGE, id: `t${++turns}` });
      const chunks = made ? (stream ? made.events : [JSON.stringify(made.json)]) : turn;
      let converted;
      const fetch = async (_, request) => {
        converted = await convert(client, upstream, JSON.parse(request.body), chunks, options);
        const headers = { "content-type": stream ? "text/event-stream" : "application/json" };
        return new Response(converted.output, { headers });
      };
      const settings = { apiKey: "made-up", baseURL: "http://localhost", maxRetries: 0, fetch };
      const raw = await ask(settings, { ...body, stream }).catch((error) => Promise.reject(error.cause ?? error));
      return { ...converted, raw, ...view(raw) };
    },
    /** Adds a reply and a result for each of its calls, and gives the next outgoing body. */
    answer({ raw, calls }, result = (index) => `result ${index}`) {
      extend(
        body,
        raw,
        calls.map(({ id }, index) => [id, result(index)]),
      );
      return route(client, upstream, body, options).sent;
    },
  };
  return conversation;
}

export const data = (payload) => `data: ${JSON.stringify(payload)}\n\n`;
export const delta = (fields, finish_reason = null) => data({ choices: [{ index: 0, delta: fields, finish_reason }] });
export const fragment = (name, args, more = {}) =>
  delta({ tool_calls: [{ ...more, function: { name, arguments: args } }] });
export const finish = (reason = "stop") => [delta({}, reason), "data: [DONE]\n\n"];
