import type { FailureKind } from "../contract/errors.js";
import { objectOf, parseJson } from "../util/json.js";
import type { Reading, Verdict } from "./agent.js";
import { jsonOf, listOf, sessionIdOf, textOf } from "./events.js";

type Fields = Record<string, unknown>;

const EVENTS = new Set(["init", "step_update", "heartbeat", "result"]);
const TIMEOUT_LINE = /(^|\n)Error: (timed out waiting for response|[^\n]*MCP[^\n]*(timed out|timeout))[^\n]*$/;
/** A longer answer that ends in such a line is quoting it. */
const MAX_TIMEOUT_ANSWER_CHARS = 300;

function failed(kind: FailureKind, detail: string): Verdict {
  return { ok: false, kind, detail };
}

function verdictOf(result: Fields, { answer = "", structured }: Reading): Verdict {
  const error = textOf(result.error) ?? jsonOf(result.error) ?? "";
  const reason = textOf(result.finished_reason);
  const timedOut = (text: string): boolean => text.length < MAX_TIMEOUT_ANSWER_CHARS && TIMEOUT_LINE.test(text.trim());
  if (reason === "print_timeout" || timedOut(answer) || timedOut(error)) return failed("timeout", error || answer);
  if (result.status !== "SUCCESS" || (result.exit_code ?? 0) !== 0) return failed("agent_error", error);
  if (reason) return failed("agent_error", `agy ended early: ${reason}`);
  if (listOf(result.denied_actions).length > 0) {
    return failed("agent_error", `agy denied these actions: ${jsonOf(result.denied_actions)}`);
  }
  return answer.trim() || structured ? { ok: true } : failed("envelope_error", "agy gave an empty answer.");
}

/** Reads both forms: flat and keyed by `type`, or keyed by `event` with the fields under that name. */
export function readAgyEvent(previous: Reading, event: Fields): Reading | undefined {
  const name = textOf(event.event ?? event.type) ?? "";
  if (!EVENTS.has(name)) return undefined;
  const fields = { ...event, ...objectOf(event[name]) };
  const reading = { ...previous, sessionId: previous.sessionId ?? sessionIdOf(fields.conversation_id) };
  // One prompt has one result, so the first counts.
  if (name !== "result" || reading.verdict) return reading;
  const answered = {
    ...reading,
    answer: textOf(fields.response),
    structured: textOf(fields.structured_output) ?? jsonOf(fields.structured_output),
  };
  return { ...answered, verdict: verdictOf(fields, answered) };
}

/** agy explains its own timeout and a failed turn on stderr, at times with no result or exit code to match. */
export function concludeAgy(reading: Reading, stderr: string): Reading {
  const timeout = /^\[agy\] print timeout after.*/m.exec(stderr)?.[0];
  if (timeout) return { ...reading, verdict: failed("timeout", timeout) };
  const line = [...stderr.matchAll(/^AGY_ERROR: (.*)/gm)].at(-1)?.[1];
  if (!line || reading.verdict?.ok || reading.verdict?.kind === "timeout") return reading;
  const { status, error_code: code, retryable } = objectOf(parseJson(line));
  const fromModel = retryable === true || Number(code) >= 400 || status === "RESOURCE_EXHAUSTED";
  return { ...reading, verdict: failed(fromModel ? "server" : "agent_error", line) };
}
