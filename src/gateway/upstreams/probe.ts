import type { ModelProbeResult } from "../../contract/internal/gateway-api.js";
import { parseObject } from "../../util/json.js";
import { MIB } from "../../util/units.js";
import { Fault } from "../fault.js";
import { type Conversation, textPart } from "../protocols/conversation.js";
import { protocolNamed } from "../protocols/index.js";
import type { ReplyEvent, StopReason } from "../protocols/reply.js";
import { dataOf, EventSplitter } from "../protocols/sse.js";
import type { Backend } from "./backend.js";
import { replyFault } from "./faults.js";
import type { Bridge } from "./index.js";
import { replyText } from "./reply-body.js";

const TOOL = "report_number";
/** Room to think first. */
const OUTPUT_LIMIT = 2048;
const PATIENCE_MS = 5 * 60_000;
const MAX_DETAIL_CHARS = 300;

/** As agents ask: streamed, and with the choice of tool left to the model. */
const QUESTION: Conversation = {
  system: [],
  turns: [{ role: "user", parts: [textPart(`Call the tool ${TOOL} with the number 42. Do not answer in text.`)] }],
  tools: [
    {
      kind: "function",
      name: TOOL,
      description: "Reports a number to the user.",
      schema: { type: "object", properties: { number: { type: "integer" } }, required: ["number"] },
    },
  ],
  outputLimit: OUTPUT_LIMIT,
  stream: true,
  wantsUsage: true,
};

type Verdict = Pick<ModelProbeResult, "calls_tools" | "finding" | "detail">;

interface Answer {
  events: ReplyEvent[];
  stop: StopReason;
}

async function ask(bridge: Bridge, backend: Backend, signal: AbortSignal): Promise<Answer> {
  const protocol = protocolNamed(backend.protocols[0] ?? "chat");
  const { serialise, headers, prompt } = protocol.sanitise(protocol.writeRequest(QUESTION, backend), {}, backend);
  const outputLimit = Math.min(OUTPUT_LIMIT, bridge.model(backend.name).max_output_tokens ?? OUTPUT_LIMIT);
  const call = { protocol, body: serialise(outputLimit), headers, inputEstimate: prompt.estimate, outputLimit, signal };
  const reply = await bridge.send(backend, call, { retries: 0, turnedAway: false, dropped: [] });
  const text = await replyText(reply, 4 * MIB);
  const events: ReplyEvent[] = [];
  const reader = protocol.createReader((event) => events.push(event), [TOOL]);
  const meter = protocol.createMeter();
  const whole = parseObject(text);
  const stream = whole
    ? []
    : new EventSplitter()
        .push(Buffer.from(`${text}\n\n`))
        .map(dataOf)
        .filter(Boolean);
  if (whole) meter.readBody(text);
  for (const data of stream) meter.readEvent(data);
  const { error, ended } = meter.reading;
  if (error !== undefined || !ended) throw replyFault(backend.name, error ?? "the stream ended early", reply.key);
  if (whole) reader.readBody(whole);
  for (const data of stream) reader.readEvent(data, parseObject(data));
  reader.flush();
  return { events, stop: reader.stop };
}

function judge({ events, stop }: Answer, advice: string): Verdict {
  const calls = events.filter((event) => event.type === "call");
  if (calls.some(({ name, input }) => name === TOOL && Number(parseObject(input)?.number) === 42)) {
    return { calls_tools: true, finding: "The model called the tool that it was told to call." };
  }
  const [wrong] = calls;
  const said = wrong
    ? `${wrong.name} ${wrong.input}`
    : events.map((event) => (event.type === "text" ? event.text : "")).join("");
  const instead =
    stop === "length" ? "reached its output limit without calling the tool" : "answered without calling the tool";
  const what = wrong ? "made a call, but with the wrong tool or arguments" : instead;
  return { calls_tools: false, finding: `The model ${what}; ${advice}.`, detail: said.slice(0, MAX_DETAIL_CHARS) };
}

/** Asks a model for one tool call, and its server for the window. */
export async function probeModel(bridge: Bridge, name: string): Promise<ModelProbeResult> {
  const backend = bridge.backend(name);
  await backend.check();
  const advice =
    bridge.model(name).backend === "vllm"
      ? "check that args has --enable-auto-tool-choice and the --tool-call-parser of this model's family"
      : "choose a model that supports tools";
  const signal = AbortSignal.timeout(PATIENCE_MS);
  const verdict = await ask(bridge, backend, signal).then(
    (answer) => judge(answer, advice),
    (error: unknown): Verdict => {
      if (signal.aborted) return { calls_tools: false, finding: "The model did not answer within five minutes." };
      if (!(error instanceof Fault)) throw error;
      const { problem, upstreamStatus } = error.details;
      const finding =
        upstreamStatus === 400 ? `The server refused a request with a tool; ${advice}.` : problem?.message;
      return {
        calls_tools: false,
        finding: finding ?? error.message,
        detail: problem?.detail?.slice(0, MAX_DETAIL_CHARS),
      };
    },
  );
  const reported = await backend.readWindow?.();
  const configured = backend.contextWindow;
  if (reported && configured && reported < configured) {
    verdict.finding += ` Its window is smaller than the config says; set context_window to ${reported}.`;
  }
  if (reported) return { ...verdict, context_window: reported, window_source: "server" };
  return configured ? { ...verdict, context_window: configured, window_source: "config" } : verdict;
}
