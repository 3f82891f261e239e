import { objectOf } from "../util/json.js";
import { countOf, jsonOf, textOf } from "./events.js";
import { callStep, type RawStep, resultStep, wordsStep } from "./steps.js";

type Fields = Record<string, unknown>;

const wordsOf = (value: unknown): string | undefined => textOf(value) ?? jsonOf(value);

function toolSteps(fields: Fields): RawStep[] {
  const info = objectOf(fields.tool_info);
  const id = countOf(fields.step_index)?.toString();
  if (fields.state === "ACTIVE") return [callStep(fields.tool_name ?? info.name, info.parameters, id)];
  const text = wordsOf(fields.error ?? info.error ?? info.output ?? info.result);
  return [{ ...resultStep(text, id, fields.state !== "DONE"), tool: textOf(fields.tool_name) }];
}

/** The steps in both forms of agy's events. Its words come in pieces. */
export function agySteps(event: Fields): RawStep[] {
  const name = event.event ?? event.type;
  if (name !== "step_update" && name !== "result") return [];
  const fields = { ...event, ...objectOf(event[name]) };
  if (name === "result") return wordsStep("error", wordsOf(fields.error));
  if (fields.step_type === "tool") return toolSteps(fields);
  if (textOf(fields.action)) return [callStep(fields.action, undefined, undefined)];
  const text = fields.step_type === "agent_response" && textOf(fields.text_delta);
  return text ? [{ type: "say", text, piece: true }] : [];
}
