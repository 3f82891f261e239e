import { shortHash } from "../../../util/digest.js";
import { isContentPart, type ToolCall, type ToolResult, type Turn, type TurnPart, textPart } from "../neutral-form.js";
import type { Protocol } from "../protocol-interface.js";
import { isToolCallSignature, type ReasoningBlock, type ReasoningLookup } from "../reasoning-block.js";
import type { ToolMapper } from "./tool-mapper.js";

const NO_RESULT = "[This call has no result.]";
const NO_CALL = "[The result of an earlier tool call:]";
const NO_OPENING = "[The conversation begins here.]";

interface Options {
  upstream: Protocol;
  toolMapper: ToolMapper;
  findReasoning: ReasoningLookup;
}

/** A call of the last assistant turn: the id that the client knows, and its result under the id that is sent. */
type PendingResult = [id: string, result: ToolResult];

function isBlank(part: TurnPart): boolean {
  return part.type === "text" && !/\S/.test(part.text);
}

/** A provider accepts only its own reasoning blocks, and Anthropic only signed ones. */
function isAccepted({ from, signature, data }: ReasoningBlock, upstream: Protocol): boolean {
  return from === upstream.name && (from !== "messages" || Boolean(signature || data));
}

/** Turns that alternate, with nothing empty in them, and each part in a turn whose role can hold it. */
function alternate(given: Turn[], upstream: Protocol): Turn[] {
  const turns: Turn[] = [];
  for (const { role: stated, parts } of given) {
    for (const part of parts) {
      if (isBlank(part) || (part.type === "reasoning_block" && !isAccepted(part, upstream))) continue;
      const role =
        part.type === "text" ? stated : part.type === "media" || part.type === "result" ? "user" : "assistant";
      const last = turns.at(-1);
      if (last?.role === role) last.parts.push(part);
      else turns.push({ role, parts: [part] });
    }
  }
  if (turns[0]?.role !== "user") turns.unshift({ role: "user", parts: [textPart(NO_OPENING)] });
  if (turns.at(-1)?.parts.some(({ type }) => type === "call")) turns.push({ role: "user", parts: [] });
  return turns;
}

/** One result for each call, first in the turn and in the order of the calls. */
function pairResults(parts: TurnPart[], pending: PendingResult[]): TurnPart[] {
  const waiting = new Map<string, ToolResult[]>();
  for (const [id, result] of pending.toReversed()) {
    if (!waiting.get(id)?.push(result)) waiting.set(id, [result]);
  }
  const rest = parts.flatMap((part) => {
    if (part.type !== "result") return part;
    const content = part.content.filter((each) => !isBlank(each));
    const result = waiting.get(part.id)?.pop();
    if (result) result.content = content;
    return result ? [] : [textPart(NO_CALL), ...content];
  });
  return [...pending.map(([, result]) => result), ...rest];
}

/** Puts back the reasoning that a client did not keep. That of the first call opened the turn. */
function withRecalledReasoning(parts: TurnPart[], recall: ReasoningLookup): TurnPart[] {
  const first = parts.find((part) => part.type === "call");
  const opening = first ? recall(first.id) : [];
  const rest = parts.flatMap((part) => (part.type === "call" && part !== first ? [...recall(part.id), part] : part));
  return [...opening, ...rest];
}

function reasonsAfterCall(parts: TurnPart[]): boolean {
  const firstCall = parts.findIndex(({ type }) => type === "call");
  return firstCall >= 0 && parts.findLastIndex(({ type }) => type === "reasoning_block") > firstCall;
}

/**
 * Puts a history in the shape that the strictest provider wants. What becomes of a turn depends only on the turns
 * before it, so a longer conversation keeps the prefix of a shorter one.
 */
export function normaliseTurns(given: Turn[], { upstream, toolMapper, findReasoning }: Options): Turn[] {
  const used = new Set<string>();
  const idFor = ({ id }: ToolCall): string => {
    const sent = upstream.callId.test(id) && !used.has(id) ? id : `call_${shortHash(`${used.size} ${id}`)}`;
    used.add(sent);
    return sent;
  };
  let pending: PendingResult[] = [];
  return alternate(given, upstream).map(({ role, parts }) => {
    if (role === "user") return { role, parts: pairResults(parts, pending) };
    const calls = parts.filter((part) => part.type === "call");
    const sent = calls.map((call) => toolMapper.flatten(call, idFor(call)));
    pending = sent.map(({ id }, index) => [
      calls[index]?.id ?? id,
      { type: "result", id, content: [textPart(NO_RESULT)] },
    ]);
    const ids = new Map<unknown, string>(pending.map(([id, result]) => [id, result.id]));
    const kept = parts.some(({ type }) => type === "reasoning_block");
    const recall = (id: string): ReasoningBlock[] => findReasoning(id).filter((block) => isAccepted(block, upstream));
    let next = 0;
    const ordered = (kept ? parts : withRecalledReasoning(parts, recall)).flatMap((part): TurnPart | TurnPart[] => {
      if (part.type === "call") return sent[next++] ?? [];
      if (part.type !== "reasoning_block") return isContentPart(part) ? part : [];
      return isToolCallSignature(part) ? { ...part, place: ids.get(part.place) } : part;
    });
    // Claude may think between its calls, and refuses thinking that has been moved.
    if (upstream.name === "messages" && reasonsAfterCall(ordered)) return { role, parts: ordered };
    return { role, parts: [...ordered.filter(({ type }) => type !== "call"), ...sent] };
  });
}
