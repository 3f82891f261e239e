import { type Call, isContent, type Part, type Result, type Turn, textPart } from "../conversation.js";
import type { Protocol } from "../protocol.js";
import { isCallSignature, type Recall, type Seal } from "../seal.js";
import { shortHash, type Toolbox } from "./toolbox.js";

const NO_RESULT = "[This call has no result.]";
const NO_CALL = "[The result of an earlier tool call:]";
const NO_OPENING = "[The conversation begins here.]";

interface Options {
  upstream: Protocol;
  toolbox: Toolbox;
  recall: Recall;
}

/** A call of the last assistant turn: the id that the client knows, and its result under the id that is sent. */
type Awaited = [id: string, result: Result];

function isBlank(part: Part): boolean {
  return part.type === "text" && !/\S/.test(part.text);
}

/** Only the provider that made a seal takes it back, and Anthropic only a signed one. */
function isAccepted({ from, signature, data }: Seal, upstream: Protocol): boolean {
  return from === upstream.name && (from !== "messages" || Boolean(signature || data));
}

/** Turns that alternate, with nothing empty in them, and each part in a turn whose role can hold it. */
function alternate(given: Turn[], upstream: Protocol): Turn[] {
  const turns: Turn[] = [];
  for (const { role: said, parts } of given) {
    for (const part of parts) {
      if (isBlank(part) || (part.type === "seal" && !isAccepted(part, upstream))) continue;
      const role = part.type === "text" ? said : part.type === "media" || part.type === "result" ? "user" : "assistant";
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
function answer(parts: Part[], awaited: Awaited[]): Part[] {
  const waiting = new Map<string, Result[]>();
  for (const [id, result] of awaited.toReversed()) {
    if (!waiting.get(id)?.push(result)) waiting.set(id, [result]);
  }
  const rest = parts.flatMap((part) => {
    if (part.type !== "result") return part;
    const content = part.content.filter((each) => !isBlank(each));
    const result = waiting.get(part.id)?.pop();
    if (result) result.content = content;
    return result ? [] : [textPart(NO_CALL), ...content];
  });
  return [...awaited.map(([, result]) => result), ...rest];
}

/**
 * Puts a history in the shape that the strictest provider wants. What becomes of a turn depends only on the turns
 * before it, so a longer conversation keeps the prefix of a shorter one.
 */
export function arrangeTurns(given: Turn[], { upstream, toolbox, recall }: Options): Turn[] {
  const used = new Set<string>();
  const idFor = ({ id }: Call): string => {
    const sent = upstream.callId.test(id) && !used.has(id) ? id : `call_${shortHash(`${used.size} ${id}`)}`;
    used.add(sent);
    return sent;
  };
  let awaited: Awaited[] = [];
  return alternate(given, upstream).map(({ role, parts }) => {
    if (role === "user") return { role, parts: answer(parts, awaited) };
    const calls = parts.filter((part) => part.type === "call");
    const sent = calls.map((call) => ({ ...toolbox.flatten(call), id: idFor(call) }));
    awaited = sent.map(({ id }, index) => [
      calls[index]?.id ?? id,
      { type: "result", id, content: [textPart(NO_RESULT)] },
    ]);
    const ids = new Map<unknown, string>(awaited.map(([id, result]) => [id, result.id]));
    const kept = parts.some(({ type }) => type === "seal");
    const recalled = kept ? [] : [...ids.keys()].flatMap((id) => recall(id as string));
    const said = [...recalled.filter((seal) => isAccepted(seal, upstream)), ...parts].flatMap((part): Part | Part[] => {
      if (part.type !== "seal") return isContent(part) ? part : [];
      return isCallSignature(part) ? { ...part, place: ids.get(part.place) } : part;
    });
    return { role, parts: [...said, ...sent] };
  });
}
