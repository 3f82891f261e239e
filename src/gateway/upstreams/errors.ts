import type { GatewayProblem, Outage } from "../../contract/internal/gateway-api.js";
import { isUnknownCaErrorCode, untrustedCertificateAdvice } from "../../service/ca-certificates.js";
import { errnoCode, errorMessage } from "../../util/errors.js";
import { formatDuration } from "../../util/units.js";
import type { UsageReading } from "../budget/compute-charge.js";
import { GatewayError } from "../gateway-error.js";
import { classifyProviderError, isTemporaryCause, type ProviderError, type TemporaryCause } from "./provider-errors.js";
import { redactKeyInError } from "./redact-secrets.js";
import type { UpstreamReply } from "./upstream-interface.js";

const MAX_DETAIL_CHARS = 1000;
const NEVER_CONNECTED =
  /^(ECONNREFUSED|ENOTFOUND|EAI_AGAIN|E(HOST|NET)UNREACH|UND_ERR_CONNECT_TIMEOUT)$|CERT|SSL|TLS|SIGNATURE|UND_ERR_PRX/;

const REFUSALS: Record<number, string> = {
  401: "refused the key; check api_key_env or api_key_file",
  403: "denied access; check what the key may use",
  404: "does not know the model or the route; check model_name and endpoint",
};

const SYMPTOMS: Record<TemporaryCause, string> = {
  overloaded: "is overloaded",
  rate_limited: "is limiting the rate of requests",
  failing: "is failing",
};

/** The key goes before the text is cut, so that no part of it stays. */
function errorDetail({ message }: ProviderError, key: string | undefined): string {
  return redactKeyInError(message, key).slice(0, MAX_DETAIL_CHARS);
}

function contextOverflowError(model: string, detail: string): GatewayError {
  const message = `The conversation outgrew the context window of model ${model}; start a new task with less to do, or check context_window in the config.`;
  return new GatewayError("overflow", detail, { problem: { kind: "context_overflow", message, detail } });
}

function emptyAccountError(model: string, detail: string, billable: boolean): GatewayError {
  const message = `The provider account of model ${model} is out of credit or has reached its spending limit; add credit or raise the limit at the provider and then continue the task, or use another model.`;
  const problem = { kind: "backend_unavailable", reason: "empty_account", message, detail } as const;
  return new GatewayError("unavailable", message, { problem, billable });
}

/** For a request that the server turned down before the model wrote anything, so that it costs nothing. */
function refusalError(model: string, error: ProviderError, status: number, key: string | undefined): GatewayError {
  const { cause, retryAfterMs } = error;
  const detail = errorDetail(error, key);
  if (cause === "empty_account") return emptyAccountError(model, detail, false);
  const refusal = status < 400 ? "answered with a redirect or no reply; check endpoint" : REFUSALS[status];
  if (refusal && !isTemporaryCause(cause)) {
    const message = `The server of model ${model} (status ${status}) ${refusal}.`;
    return new GatewayError("unavailable", message, { problem: { kind: "backend_unavailable", message, detail } });
  }
  if (cause === "overflow") return contextOverflowError(model, detail);
  if (cause === "over_rate_limit") {
    const message = `One request to model ${model} is larger than the account's rate limit, so waiting cannot help; raise that limit at the provider, lower the model's context_window or max_output_tokens, or use another model.`;
    return new GatewayError("unavailable", message, { problem: { kind: "server", message, detail } });
  }
  const retry = isTemporaryCause(cause);
  const advice = retry ? "try again later" : "check that it supports this agent's requests";
  const message = `The server of model ${model} answered with status ${status}; ${advice}.`;
  // No agent would try again after OpenRouter's 402 or Groq's 498.
  const isUnusual = retry && status < 500 && status !== 408 && status !== 409;
  return new GatewayError("upstream", detail || message, {
    problem: { kind: "server", message, detail },
    upstreamStatus: isUnusual ? 429 : status,
    retry,
    ...(retryAfterMs !== undefined && { retryAfter: String(Math.ceil(retryAfterMs / 1000)) }),
    ...(retry && {
      outage: { symptom: `${SYMPTOMS[cause]} (status ${status})`, mayBeTheRequest: cause === "failing" },
    }),
  });
}

/** For an answer whose status is not 200. */
export function httpStatusError(model: string, reply: UpstreamReply, text: string): GatewayError {
  return refusalError(model, classifyProviderError(reply, text, Date.now()), reply.status, reply.key);
}

function classifyAfterSuccess(text: string): ProviderError {
  return classifyProviderError({ status: 200, headers: {} }, text, Date.now());
}

/** For a reply that began with status 200 and then failed. */
export function brokenReplyError(model: string, text: string, key: string | undefined): GatewayError {
  const error = classifyAfterSuccess(text);
  const detail = errorDetail(error, key);
  if (error.cause === "overflow") return contextOverflowError(model, detail);
  if (error.cause === "empty_account") return emptyAccountError(model, detail, true);
  const message = `The server of model ${model} broke off its reply; try again, or look at that server's log.`;
  return new GatewayError("upstream", `${message} (${detail})`, {
    problem: { kind: "server", message, detail },
    retry: true,
    billable: true,
    ...(isTemporaryCause(error.cause) && { outage: { symptom: SYMPTOMS[error.cause] } }),
  });
}

/** For a reply with status 200 that did not reach its end. One that holds only a known error is a refusal. */
export function failedReplyError(
  model: string,
  { error: text, reported, outputBytes, hidesReasoning, final }: UsageReading,
  { streamed, key, fallback }: { streamed: boolean; key: string | undefined; fallback: string },
): GatewayError {
  if (text === undefined) return brokenReplyError(model, fallback, key);
  const error = classifyAfterSuccess(text);
  // A Messages stream opens with a count of one. The size of a body is that of its error.
  const counted = (final || !streamed) && (reported.output_tokens ?? 0) > 0;
  // Limits are applied before a model starts, whereas it may fail after it has reasoned in secret.
  const mayComeLate = error.cause === "failing" || error.cause === "rejected";
  const hasWorked = counted || (streamed && outputBytes > 0) || (hidesReasoning && mayComeLate);
  if (hasWorked || error.status === undefined) return brokenReplyError(model, text, key);
  const { reason, message, details } = refusalError(model, error, error.status, key);
  return new GatewayError(reason, message, { ...details, refused: true });
}

/** Why no connection was made, or undefined if one was. */
export function connectFailureReason(error: unknown): string | undefined {
  const code = errnoCode(error) ?? "";
  const proxyStatus = /^Proxy (?:response|Authentication Required) \((\d+)\)/.exec(errorMessage(error))?.[1];
  if (proxyStatus) return `the proxy answered ${proxyStatus}`;
  const connecting = error instanceof Error && "syscall" in error && error.syscall === "connect";
  return connecting || error instanceof AggregateError || NEVER_CONNECTED.test(code) ? code : undefined;
}

export function unreachableMessage(model: string, cause: string): string {
  const advice = untrustedCertificateAdvice(cause) ?? "check its endpoint, that it is running, and any proxy.";
  return `The server of model ${model} cannot be reached (${cause}); ${advice}`;
}

/** For a request that got no answer at all. */
export function connectionError(model: string, error: unknown, key: string | undefined): GatewayError {
  const cause = connectFailureReason(error);
  if (cause === undefined) {
    const { reason, message, details } = brokenReplyError(model, errorMessage(error), key);
    return new GatewayError(reason, message, { ...details, outage: { symptom: "is dropping connections" } });
  }
  const [message, symptom] = [unreachableMessage(model, cause), `cannot be reached (${cause})`];
  const problem = { kind: "backend_unavailable", message } as const;
  // Waiting does not make a certificate trusted.
  if (isUnknownCaErrorCode(cause)) return new GatewayError("unavailable", message, { problem });
  return new GatewayError("unavailable", message, { problem, retry: true, outage: { symptom } });
}

export function ignoredOutputLimitError(model: string, limit: number): GatewayError {
  const message = `The server of model ${model} ignored the output limit of ${limit} tokens, so its reply was cut off; check the model's token_param.`;
  return new GatewayError("upstream", message, { problem: { kind: "server", message }, billable: true });
}

/** For a run whose requests keep being refused. The last refusal says what kind of trouble it is. */
export function tooManyRefusalsError(model: string, last: GatewayProblem | undefined): GatewayError {
  const message = `The server of model ${model} has rejected too many of this task's requests, so no more are sent; look at that server's log.`;
  return new GatewayError("unavailable", message, { problem: { kind: "server", ...last, message } });
}

/** For a request that the agent gave up, or was stopped in, while it waited. */
export function outageProblem(model: string, { symptom, detail }: Outage): GatewayProblem {
  const message = `The server of model ${model} ${symptom}; continue the task once it answers again, or use another model.`;
  return { kind: "server", reason: "outage", message, detail };
}

/** For a server that asks for a longer wait than the run has left. The agent must not try again. */
export function waitTooLongError(model: string, outage: Outage, askedMs: number): GatewayError {
  const symptom = `${outage.symptom} and asks for a wait of ${formatDuration(Math.ceil(askedMs / 1000) * 1000)}, which is past the task's deadline`;
  const problem = outageProblem(model, { ...outage, symptom });
  return new GatewayError("unavailable", problem.message, { problem });
}
