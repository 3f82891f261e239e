import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { createServer, type IncomingHttpHeaders, type ServerResponse } from "node:http";
import type { AddressInfo } from "node:net";
import { text } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";
import { addUsage, NO_USAGE } from "../../src/contract/public/add-usage.js";
import { parseDurationMs } from "../../src/util/units.js";
import { chat } from "./upstream-chat.js";
import { messages } from "./upstream-messages.js";
import { responses } from "./upstream-responses.js";

const PROTOCOLS = [messages, chat, responses];
const TITLE_TOOL = "session_title";

export interface UpstreamRequest {
  path: string;
  headers: IncomingHttpHeaders;
  // biome-ignore lint/suspicious/noExplicitAny: tests look anywhere in it
  body: any;
  /** Set once the caller has left before the reply's end. */
  aborted: boolean;
  /** Grok's request for a title, which no turn or handler sees. */
  title: boolean;
}

/** A turn of the `script` backend, and the ways in which a real server misbehaves. */
export interface Turn {
  text?: string;
  thinking?: string;
  /** Text as `input` calls a freeform tool. */
  tool_calls?: { name: string; namespace?: string; input?: object | string }[];
  delay?: string;
  usage?: { input_tokens?: number; cache_read_tokens?: number; cache_write_tokens?: number; output_tokens?: number };
  error?: { status: number; message?: string; headers?: Record<string, string> };
  /** `true` sends nothing at all; `"mid-stream"` stops before the final usage. */
  hang?: boolean | "mid-stream";
  /** Ends the stream cleanly before the final usage. */
  cut?: boolean;
  /** Ends the reply for another reason than its end. `none` gives no reason. */
  stop?: "length" | "filter" | "pause" | "none";
  /** Writes the response itself. */
  raw?(response: ServerResponse): unknown;
}
export type TurnSource = Turn | ((request: UpstreamRequest) => Turn | Promise<Turn>);

type Listing = Pick<UpstreamRequest, "path" | "headers">;

/** The protocol in which to answer a request, or the refusal of it. */
export type Admission = { protocol: (typeof PROTOCOLS)[number] } | { status: number; body: unknown };

export interface UpstreamOptions {
  /** Takes the place of the usual routes and checks. */
  admit?(request: UpstreamRequest): Admission;
  turns?: TurnSource[];
  handler?: TurnSource;
  listing?(request: Listing): [status: number, body: unknown] | undefined;
}

/** Counts that follow the request's size, with some of each kind. A turn's own `usage` replaces them all. */
function usageOf(turn: Turn, requestBytes: number, outputLimit: number) {
  const input = Math.ceil(requestBytes / 4);
  const output = Math.ceil(JSON.stringify([turn.thinking, turn.text, turn.tool_calls]).length / 4);
  const counts = turn.usage
    ? { input_tokens: 0, cache_read_tokens: 0, cache_write_tokens: 0, output_tokens: 0, ...turn.usage }
    : {
        input_tokens: input - (input >> 1) - (input >> 2),
        cache_read_tokens: input >> 1,
        cache_write_tokens: input >> 2,
        output_tokens: Math.min(output, outputLimit),
      };
  const total_tokens = Object.values(counts).reduce((sum, count) => sum + count);
  return { ...counts, total_tokens, requests: 1, estimated: false };
}

const titleTool = (body) =>
  body.tools?.length === 1 && [body.tools[0].function ?? body.tools[0]].find(({ name }) => name === TITLE_TOOL);

function titleTurn({ body }: UpstreamRequest): Turn {
  const { parameters, input_schema } = titleTool(body);
  const fields = Object.keys((parameters ?? input_schema)?.properties ?? {});
  return { tool_calls: [{ name: TITLE_TOOL, input: Object.fromEntries(fields.map((key) => [key, "A title"])) }] };
}

function admitAnyProtocol(request: UpstreamRequest): Admission {
  const protocol = PROTOCOLS.find(({ path }) => path === request.path.split("?")[0]);
  if (!protocol) return { status: 404, body: { error: "no such route" } };
  const mistake = protocol.mistakeIn(request);
  return mistake ? { status: 400, body: protocol.error(400, mistake) } : { protocol };
}

function sendJson(response: ServerResponse, status: number, body: unknown, headers = {}) {
  response.writeHead(status, { "content-type": "application/json", ...headers }).end(JSON.stringify(body));
}

/**
 * A strict model server on loopback, for all three protocols.
 * `turns` are picked by the number of assistant turns in the request; a `handler` picks for itself.
 * Looks at the model list go to `listings`, not `requests`. `listing` answers them; without it there is no list.
 */
export async function startUpstream({ turns = [], handler, listing, admit = admitAnyProtocol }: UpstreamOptions = {}) {
  const requests: UpstreamRequest[] = [];
  const listings: Listing[] = [];
  let reported = NO_USAGE;

  async function answer(request: UpstreamRequest, requestBytes: number, response: ServerResponse) {
    const { body } = request;
    const admission = admit(request);
    if ("status" in admission) return sendJson(response, admission.status, admission.body);
    const { protocol } = admission;

    const source = (request.title ? titleTurn : handler) ??
      turns[protocol.turnIndex(body)] ?? { text: "The script has ended." };
    const turn = typeof source === "function" ? await source(request) : source;
    if (turn.delay) await sleep(parseDurationMs(turn.delay), undefined, { ref: false });
    if (turn.raw) return turn.raw(response);
    if (turn.error) {
      const { status, message = "Scripted failure.", headers } = turn.error;
      return sendJson(response, status, protocol.error(status, message), headers);
    }
    if (request.aborted || turn.hang === true || (turn.hang && !body.stream)) return;
    if (turn.cut && !body.stream) return response.destroy();

    const usage = usageOf(turn, requestBytes, protocol.outputLimit(body));
    const { json, events, endingLength } = protocol.reply(turn, { body, usage, id: randomBytes(6).toString("hex") });
    const whole = !turn.hang && !turn.cut;
    if (whole) reported = addUsage(reported, usage);
    if (!body.stream) return sendJson(response, 200, json);
    response.writeHead(200, { "content-type": "text/event-stream" });
    for (const event of whole ? events : events.slice(0, -endingLength)) response.write(event);
    if (!turn.hang) response.end();
  }

  const server = createServer(async (incoming, response) => {
    try {
      if (incoming.method === "GET" && incoming.url?.includes("/models")) {
        const asked = { path: incoming.url, headers: incoming.headers };
        listings.push(asked);
        const [status, list] = listing?.(asked) ?? [404, { error: "no such route" }];
        return sendJson(response, status, list);
      }
      const raw = await text(incoming);
      const body = JSON.parse(raw || "{}");
      const request = {
        path: incoming.url ?? "",
        headers: incoming.headers,
        body,
        aborted: false,
        title: !!titleTool(body),
      };
      response.on("close", () => {
        request.aborted = !response.writableFinished;
      });
      requests.push(request);
      await answer(request, Buffer.byteLength(raw), response);
    } catch (error) {
      if (response.headersSent) response.destroy();
      else sendJson(response, 500, messages.error(500, `The test upstream failed: ${error}`));
    }
  });
  await once(server.listen(0, "127.0.0.1"), "listening");

  return {
    url: `http://127.0.0.1:${(server.address() as AddressInfo).port}`,
    requests,
    listings,
    /** The sum over all whole replies, in the form of a result's `usage`. */
    reportedUsage: () => reported,
    async close() {
      const closed = new Promise((resolve) => server.close(resolve));
      server.closeAllConnections();
      await closed;
    },
  };
}
