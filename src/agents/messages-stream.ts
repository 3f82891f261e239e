import type { FailureKind } from "../contract/errors.js";
import { objectOf } from "../util/json.js";
import type { Reading } from "./agent.js";
import { countOf, jsonOf, listOf, sessionIdOf, textOf } from "./events.js";

const KIND_BY_REASON = new Map<unknown, FailureKind>([
  ["max_turns", "max_turns"],
  ["error_max_turns", "max_turns"],
  ["prompt_too_long", "context_overflow"],
  ["blocking_limit", "context_overflow"],
  ["api_error", "server"],
  ["error_max_structured_output_retries", "schema_violation"],
]);

function readResult(reading: Reading, event: Record<string, unknown>): Reading {
  const turns = countOf(event.num_turns) ?? reading.turns;
  // `subtype` alone misleads: an API error is reported as a "success" with `is_error` set.
  if (event.is_error === false && (event.terminal_reason ?? "completed") === "completed") {
    // One of the CLI's own commands took the prompt.
    if (turns === 0) {
      return {
        ...reading,
        verdict: { ok: false, kind: "envelope_error", detail: "The prompt never reached the model." },
      };
    }
    const structured = jsonOf(event.structured_output);
    return { ...reading, turns, answer: textOf(event.result) ?? "", structured, verdict: { ok: true } };
  }
  const kind = KIND_BY_REASON.get(event.terminal_reason) ?? KIND_BY_REASON.get(event.subtype) ?? "agent_error";
  const detail = [event.result, ...listOf(event.errors)].map(textOf).filter(Boolean).join("\n");
  return { ...reading, turns, verdict: { ok: false, kind, detail } };
}

function readAssistant(reading: Reading, event: Record<string, unknown>): Reading {
  const message = objectOf(event.message);
  if (event.parent_tool_use_id || message.model === "<synthetic>") return reading;
  const text = listOf(message.content)
    .map((block) => textOf(objectOf(block).text) ?? "")
    .join("");
  // The latest words stand in for the report of a run that is cut short.
  return text ? { ...reading, answer: text } : reading;
}

/** Reads Claude Code's `stream-json` events, whose form Grok has too. */
export function readMessagesEvent(previous: Reading, event: Record<string, unknown>): Reading | undefined {
  if (typeof event.type !== "string") return undefined;
  const reading = { ...previous, sessionId: previous.sessionId ?? sessionIdOf(event.session_id) };
  if (event.type === "result") return readResult(reading, event);
  return event.type === "assistant" ? readAssistant(reading, event) : reading;
}
