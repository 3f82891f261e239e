import { isObject, type JsonObject, objectOrEmpty, objectsInArray, parseObject } from "../../util/json.js";
import type { UpstreamReply } from "./upstream-interface.js";

/** Errors that end by themselves. `failing` is an internal error, which one request alone may also cause. */
export type TemporaryCause = "overloaded" | "rate_limited" | "failing";

/** `over_rate_limit` is one request that is larger than a whole minute's allowance. `rejected` is any other mistake. */
type PermanentCause = "empty_account" | "over_rate_limit" | "overflow" | "rejected";

type Cause = TemporaryCause | PermanentCause;

/** What a provider's error means, whichever way it came. */
export interface ProviderError {
  /** Undefined for an error after status 200 that has no known code. */
  cause: Cause | undefined;
  /** The HTTP status, or for an error after status 200 the one that it stands for. */
  status: number | undefined;
  /** The provider's words. Untrusted, and not yet shortened. */
  message: string;
  retryAfterMs: number | undefined;
}

/** By an error's `code`, `type` or `status`, in lower case. The first row with a match wins. */
const CODES: [cause: Cause, status: number, codes: string[]][] = [
  // Anthropic
  ["empty_account", 402, ["billing_error", "enforced_spend_limit_reached"]],
  // OpenAI and Azure
  ["empty_account", 402, ["insufficient_quota", "credit_balance_exhausted", "billing_hard_limit_reached"]],
  ["empty_account", 402, ["organization_spend_limit_exceeded", "project_spend_limit_exceeded"]],
  ["empty_account", 402, ["organization_usage_limit_exceeded", "billing_not_active"]],
  // Groq; Mistral; Cerebras
  ["empty_account", 402, ["blocked_api_access", "billing_api_budget_exhausted", "payment_required"]],
  // OpenRouter
  ["empty_account", 402, ["openrouter_credits", "openrouter_key_limit"]],
  // Moonshot; Z.ai; a LiteLLM proxy. Each may come with status 429.
  ["empty_account", 402, ["exceeded_current_quota_error", "1113", "budget_exceeded"]],
  // Anthropic
  ["overloaded", 529, ["overloaded_error"]],
  // OpenAI; Azure; Gemini; OpenRouter
  ["overloaded", 503, ["server_is_overloaded", "no_capacity", "unavailable", "provider_overloaded"]],
  // OpenRouter; Moonshot
  ["overloaded", 503, ["provider_unavailable", "engine_overloaded_error"]],
  // Mistral, twice; Groq; Cerebras
  ["overloaded", 503, ["service_tier_capacity_exceeded", "3505", "capacity_exceeded", "queue_exceeded"]],
  // Anthropic; OpenAI, twice; Azure
  ["rate_limited", 429, ["rate_limit_error", "rate_limit_exceeded", "slow_down", "too_many_requests"]],
  // Gemini; Mistral; Cerebras
  ["rate_limited", 429, ["resource_exhausted", "rate_limited", "too_many_requests_error"]],
  // Anthropic, twice; OpenAI; Groq; Gemini
  ["failing", 500, ["api_error", "timeout_error", "server_error", "internal_server_error", "internal"]],
  // OpenRouter
  ["failing", 500, ["server", "timeout"]],
  // OpenAI, in `response.failed`. Not `invalid_request_error`, which Groq also sends after a model has made a bad call.
  ["rejected", 400, ["invalid_prompt", "data_residency_mismatch", "bio_policy", "image_content_policy_violation"]],
  ["rejected", 400, ["invalid_image", "invalid_image_format", "invalid_image_mode", "invalid_base64_image"]],
  ["rejected", 400, ["image_too_large", "image_too_small", "image_file_too_large", "image_parse_error"]],
  ["rejected", 400, ["unsupported_image_media_type", "empty_image_file"]],
  ["rejected", 401, ["authentication_error", "invalid_api_key"]],
  ["rejected", 403, ["permission_error"]],
  ["rejected", 404, ["not_found_error", "model_not_found"]],
];

/** For providers that give an empty account no code of its own. */
const EMPTY_ACCOUNT = new RegExp(
  [
    // Anthropic, with status 400
    "credit balance is too low|reached your specified (workspace )?API usage limits",
    // Gemini, with 429. A quota of zero is that of a model which has no free tier.
    "prepayment credits are depleted|exceeded its monthly spending cap|free_tier\\w*, limit: 0\\b",
    // xAI, with 403 or 429
    "used all available credits|run out of credits|doesn't have any credits",
    // OpenRouter, with 403 and not always with `limit_source`
    "^key limit exceeded",
    // Fireworks, with 412
    "is suspended, possibly due to reaching",
  ].join("|"),
  "i",
);

/** Each provider and server words a context overflow differently. */
const OVERFLOW = new RegExp(
  [
    "(prompt|input) is too long",
    "maximum (context|prompt|model) length",
    "context_length_exceeded|exceed_context_size|context_window_exceeded",
    "exceed(s|ed)? (the )?(model's )?(available |maximum )?context",
    "context (length|window|size) (of only|(has been |is |was )?exceeded)",
    "input token count.{0,40} exceeds",
    "(longer|greater|larger) than the (model's )?context",
    "(input length|prompt token count).{0,40} exceeds|prompt exceeds max(imum)? length|range of input length",
    "context window exceeds limit",
    "exceeded model token limit",
    "reduce the length of the messages",
    "`inputs` tokens \\+ `max_new_tokens`",
  ].join("|"),
  "i",
);

/** OpenAI says this with status 429 and Groq with 413, both with the code of an ordinary rate limit. */
const OVER_RATE_LIMIT = /request too large for .{0,300} per (min|day)/i;

/** As in "try again in 1m12.5s", "retry in 820ms" and "retry after 20 seconds". */
const ASKS_TO_WAIT = /(?:try again|retry) (?:in|after) ((?:[\d.]{1,20} ?[a-z]{1,12} ?){1,3})/i;
const AMOUNT = /([\d.]+) ?(ms|millisec|h|m|s)/gi;
const UNIT_MS: Record<string, number> = { ms: 1, millisec: 1, s: 1000, m: 60_000, h: 3_600_000 };
/** Eleven days. More is taken for a mistake. */
const LONGEST_ASKED_MS = 1e9;
const MAX_MESSAGE_CHARS = 64_000;

/** The object that describes the error, in a body or an event of any dialect. */
function errorObject(text: string): JsonObject {
  // Gemini puts its error in a list.
  const body = parseObject(text.trim().replace(/^\[(.*)]$/s, "$1")) ?? {};
  const error = body.error ?? objectsInArray(body.choices)[0]?.error;
  return isObject(error) ? error : { ...body, message: error ?? body.message };
}

/** OpenRouter says only "Provider returned error", and puts that provider's own answer here. */
function wrappedText({ metadata }: JsonObject): string | undefined {
  const { raw } = objectOrEmpty(metadata);
  return isObject(raw) ? JSON.stringify(raw) : typeof raw === "string" && raw ? raw : undefined;
}

function messageOf({ message }: JsonObject, text: string): string {
  return typeof message === "string" ? message : text;
}

function codesOf({ code, type, status, details, metadata }: JsonObject): string[] {
  const { error_type, limit_source } = objectOrEmpty(metadata);
  const codes = [code, type, status, objectOrEmpty(details).error_code, error_type, limit_source];
  return codes.flatMap((each) => (typeof each === "string" || typeof each === "number" ? `${each}`.toLowerCase() : []));
}

function causeOfStatus(status: number): Cause {
  if (status === 402) return "empty_account";
  if (status === 429) return "rate_limited";
  // 498 is Groq's, for a flex tier that is full.
  if (status === 503 || status === 529 || status === 498) return "overloaded";
  const mayPass = status === 408 || status === 409 || (status >= 500 && status !== 501 && status !== 505);
  return mayPass ? "failing" : "rejected";
}

function parseWait(text: string): number | undefined {
  const amounts = [...text.matchAll(AMOUNT)];
  const total = amounts.reduce(
    (sum, [, count, unit = ""]) => sum + Number(count) * (UNIT_MS[unit.toLowerCase()] ?? 0),
    0,
  );
  return amounts.length > 0 ? total : undefined;
}

function askedWaitMs(
  headers: UpstreamReply["headers"],
  errors: JsonObject[],
  message: string,
  now: number,
): number | undefined {
  const header = String(headers["retry-after"]);
  // Gemini's RetryInfo.
  const delay = errors
    .flatMap(({ details }) => objectsInArray(details))
    .find(({ retryDelay }) => retryDelay)?.retryDelay;
  return [
    Number(headers["retry-after-ms"]) || undefined,
    /^[\d.]+$/.test(header) ? Number(header) * 1000 : Date.parse(header) - now,
    typeof delay === "string" ? parseWait(delay.slice(0, 40)) : undefined,
    parseWait(ASKS_TO_WAIT.exec(message)?.[1] ?? ""),
  ].find((ms) => ms !== undefined && ms >= 0 && ms < LONGEST_ASKED_MS);
}

export function isTemporaryCause(cause: Cause | undefined): cause is TemporaryCause {
  return cause === "overloaded" || cause === "rate_limited" || cause === "failing";
}

/** Classifies an error's body, or the event that reports it in a stream, whose `status` is then 200. */
export function classifyProviderError(
  { status: sent, headers }: Pick<UpstreamReply, "status" | "headers">,
  text: string,
  now: number,
): ProviderError {
  const outer = errorObject(text);
  const wrapped = wrappedText(outer);
  const inner = errorObject(wrapped ?? "");
  const own = messageOf(outer, text);
  const message = wrapped ? `${own}: ${messageOf(inner, wrapped)}` : own;
  const words = message.slice(0, MAX_MESSAGE_CHARS);
  const codes = [outer, inner].flatMap(codesOf);
  const row = CODES.find(([, , known]) => known.some((code) => codes.includes(code)));
  // OpenRouter, Gemini and vLLM repeat the status as the code.
  const status = sent !== 200 ? sent : Number(codes.find((code) => /^[45]\d\d$/.test(code))) || row?.[1];
  const retryAfterMs = askedWaitMs(headers, [outer, inner], words, now);

  const findCause = (): Cause | undefined => {
    // OpenRouter's 402 for requests that together might cost more than the balance.
    if (codes.includes("openrouter_in_flight_budget")) return "rate_limited";
    // A body with no message may be one that quotes the request.
    const isEmpty = row?.[0] === "empty_account" || (typeof outer.message === "string" && EMPTY_ACCOUNT.test(words));
    // An account that OpenRouter itself has with a provider is not one that the user can fill.
    if (isEmpty) return wrapped && objectOrEmpty(outer.metadata).is_byok === false ? "overloaded" : "empty_account";
    if (OVER_RATE_LIMIT.test(words)) return "over_rate_limit";
    const overflows = OVERFLOW.test(sent === 200 ? `${words} ${codes.join(" ")}` : text);
    if (overflows && status !== 429 && status !== 402) return "overflow";
    if (status === undefined) return undefined;
    const byStatus = causeOfStatus(status);
    // A code says more exactly what is wrong, but only the status says whether it will pass.
    return isTemporaryCause(byStatus) && (row?.[0] === "overloaded" || row?.[0] === "rate_limited") ? row[0] : byStatus;
  };
  const cause = findCause();
  const isFinal = isTemporaryCause(cause) && headers["x-should-retry"] === "false";
  return { cause: isFinal ? "rejected" : cause, status, message, retryAfterMs };
}
