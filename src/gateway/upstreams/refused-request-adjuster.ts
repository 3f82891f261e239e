import { isCount, type JsonObject, objectOrEmpty, objectsInArray } from "../../util/json.js";
import { RequestRemovalCounts } from "../protocols/allow-list.js";
import { hideMediaFromTextModel } from "../protocols/hide-media.js";
import { MIN_THINKING_BUDGET } from "../protocols/messages/fit-request.js";
import { RefusedReasoningRemover } from "./refused-reasoning-remover.js";
import { MAX_ERROR_BODY_BYTES, readRedactedReply } from "./reply-body.js";
import type { Upstream, UpstreamReply, UpstreamRequest } from "./upstream-interface.js";

const REFUSALS = new Set([400, 404, 422]);
const LIMIT_FIELDS = ["max_tokens", "max_completion_tokens", "max_output_tokens"];
const MIN_OUTPUT_LIMIT = 1024;
/** One for each kind of limit. */
const MAX_RESENDS = 4;

// These refusals have no codes of their own, so their words are all that tells them apart.
/** As Anthropic, OpenAI, Groq and DeepSeek word it. */
const STATED_MAXIMUM =
  /max_(?:completion_|output_)?tokens.{0,120}?(?:\d > |at most |less than or equal to |<= |is \[1, )\W?(\d+)/i;
const TAKES_NO_IMAGES =
  /(not|n't|no endpoints found that) support\w* (image|vision|multimodal)|image\w{0,4}( inputs?| content)? (is|are) (not|only) (supported|enabled)|not a (multimodal|vision) model|unknown variant .image_url|content must be a string/i;
const TAKES_NO_EFFORT =
  /reasoning_effort\W{0,2} is not (supported|enabled)|not support (parameter )?\W?reasoning_?effort|reasoning_effort\W{0,2} must be one of|argument supplied: reasoning_effort|unsupported value: '(reasoning_effort|none|minimal|xhigh|max)'/i;
/** Responses says these of a model that does not reason. */
const NEVER_REASONS = /unsupported parameter: 'reasoning\.effort'|encrypted content is not supported/i;

/** What a model's server has said that it does not take. */
interface Limits {
  outputLimit?: number;
  textOnly?: boolean;
  noEffort?: boolean;
  noReasoning?: boolean;
}

function readLimits(refusal: string, upstream: Upstream): Limits {
  // Go's JSON encoder escapes these.
  const text = refusal.replaceAll("\\u003c", "<").replaceAll("\\u003e", ">");
  const outputLimit = Number(STATED_MAXIMUM.exec(text)?.[1]);
  if (outputLimit >= MIN_OUTPUT_LIMIT) return { outputLimit };
  // What the config says of a model is not overruled.
  if (upstream.vision === undefined && TAKES_NO_IMAGES.test(text)) return { textOnly: true };
  if (NEVER_REASONS.test(text)) return { noReasoning: true };
  return TAKES_NO_EFFORT.test(text) ? { noEffort: true } : {};
}

/** A server that takes no images may take no list of parts either. */
function joinTextContent(message: JsonObject): void {
  const parts = objectsInArray(message.content);
  if (parts.length > 0 && parts.every(({ type, cache_control }) => type === "text" && !cache_control)) {
    message.content = parts.map(({ text }) => text).join("\n\n");
  }
}

function hideMedia(body: JsonObject, isChat: boolean, upstream: Upstream): boolean {
  const history = objectsInArray(body.messages ?? body.input);
  const removed = new RequestRemovalCounts();
  hideMediaFromTextModel(history, { ...upstream, vision: false }, removed);
  if (isChat) history.forEach(joinTextContent);
  return Object.keys(removed.toRecord()).length > 0;
}

/** A thinking budget must stay below the output limit, and cannot go under its minimum. */
function lowerOutputLimit(body: JsonObject, outputLimit: number): void {
  for (const field of LIMIT_FIELDS) body[field] &&= outputLimit;
  const thinking = objectOrEmpty(body.thinking);
  if (!isCount(thinking.budget_tokens) || thinking.budget_tokens < outputLimit) return;
  if (outputLimit > MIN_THINKING_BUDGET) thinking.budget_tokens = outputLimit - 1;
  else Object.assign(body, { thinking: undefined, context_management: undefined });
}

/** False if the request had nothing to leave out. */
function dropEffort(body: JsonObject, { noEffort, noReasoning }: Limits): boolean {
  const reasoning = objectOrEmpty(body.reasoning);
  if (noReasoning && (body.reasoning || body.include)) {
    Object.assign(body, { reasoning: undefined, include: undefined });
    return true;
  }
  if (!noEffort || !(body.reasoning_effort || reasoning.effort)) return false;
  body.reasoning_effort = undefined;
  reasoning.effort = undefined;
  return true;
}

/** The request within these limits, and a name for each change that this took. */
function applyLimits(
  call: UpstreamRequest,
  limits: Limits,
  upstream: Upstream,
): { call: UpstreamRequest; changes: string[] } {
  const outputLimit = Math.min(limits.outputLimit ?? call.outputLimit, call.outputLimit);
  const changes = outputLimit < call.outputLimit ? ["refused_output_limit"] : [];
  if (changes.length === 0 && !limits.textOnly && !limits.noEffort && !limits.noReasoning) return { call, changes };
  const body = JSON.parse(call.body.toString()) as JsonObject;
  if (outputLimit < call.outputLimit) lowerOutputLimit(body, outputLimit);
  if (limits.textOnly && hideMedia(body, call.protocol.name === "chat", upstream)) changes.push("refused_images");
  if (dropEffort(body, limits)) changes.push("refused_effort");
  return { call: { ...call, body: Buffer.from(JSON.stringify(body)), outputLimit }, changes };
}

/**
 * No table knows every model. When a server refuses a request's output limit, its images or its reasoning effort, this
 * sends the request again without the fault. Each run has its own, since a refusal can quote what the agent wrote.
 */
export class RefusedRequestAdjuster {
  #limits: Limits = {};
  readonly #reasoning = new RefusedReasoningRemover();

  /** `changes` is given a name for each change to a request, for the request log. */
  wrap(upstream: Upstream, changes: string[] = []): Pick<Upstream, "name" | "send"> {
    return { name: upstream.name, send: (call): Promise<UpstreamReply> => this.#send(upstream, call, changes) };
  }

  async #send(upstream: Upstream, given: UpstreamRequest, changes: string[]): Promise<UpstreamReply> {
    let adapted = applyLimits(given, this.#limits, upstream);
    for (let resends = 0; ; resends++) {
      changes.push(...adapted.changes);
      const reply = await this.#reasoning.send(upstream, adapted.call, changes);
      if (!REFUSALS.has(reply.status) || resends === MAX_RESENDS) return reply;
      const text = await readRedactedReply(reply, MAX_ERROR_BODY_BYTES);
      const limits = readLimits(text, upstream);
      adapted = applyLimits(adapted.call, limits, upstream);
      if (adapted.changes.length === 0) return { ...reply, body: [Buffer.from(text)] };
      this.#limits = { ...this.#limits, ...limits };
    }
  }
}
