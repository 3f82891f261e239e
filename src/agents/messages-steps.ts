import { objectOf } from "../util/json.js";
import { countOf, listOf, textOf } from "./events.js";
import { callStep, type RawStep, resultStep, wordsStep } from "./steps.js";

type Fields = Record<string, unknown>;

/** More than is shown of one event, and few enough that a line of a million blocks costs only its parsing. */
const fewOf = (list: unknown): unknown[] => listOf(list).slice(0, 200);

function contentText(content: unknown): string {
  const textOfBlock = ({ text, type }: Fields): string => textOf(text) ?? `[${textOf(type) ?? "data"}]`;
  return textOf(content) ?? fewOf(content).map(objectOf).map(textOfBlock).join("\n");
}

function assistantSteps(block: Fields, synthetic: boolean): RawStep[] {
  if (block.type === "tool_use") return [callStep(block.name, block.input, block.id)];
  if (block.type === "thinking") return wordsStep("think", block.thinking);
  return wordsStep(synthetic ? "error" : "say", block.text);
}

/** The steps in Claude Code's `stream-json` events, whose form Grok has too. */
export function messagesSteps(event: Fields): RawStep[] {
  const message = objectOf(event.message);
  const blocks = fewOf(message.content).map(objectOf);
  switch (event.type) {
    case "assistant":
      return blocks.flatMap((block) => assistantSteps(block, message.model === "<synthetic>"));
    case "user":
      return blocks
        .filter(({ type }) => type === "tool_result")
        .map((block) => resultStep(contentText(block.content), block.tool_use_id, block.is_error === true));
    case "system": {
      const why = countOf(event.error_status) ?? textOf(event.error) ?? "no answer";
      return event.subtype === "api_retry" ? wordsStep("error", `A model request failed (${why}); trying again.`) : [];
    }
    case "result":
      return fewOf(event.errors).flatMap((error) => wordsStep("error", error));
    default:
      return [];
  }
}
