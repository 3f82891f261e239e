import { isObject } from "../../util/json.js";
import { baseModelOf, traitsOf } from "./fit-request-to-model.js";
import type { TargetModel } from "./protocol-interface.js";

/**
 * Whether a request in any protocol leaves the model a choice of tools, as a turn of an agent's work does. A request
 * for a title or a summary has no tools, or forces one.
 */
export function leavesChoiceOfTools(toolCount: number, choice: unknown): boolean {
  const mode = (isObject(choice) ? choice.type : choice) ?? "auto";
  return mode === "auto" ? toolCount > 0 : toolCount > 1 && (mode === "required" || mode === "any");
}

/** These reason unless they are told not to, and their streams may show no sign of it. */
const REASONS_BY_DEFAULT = /(^|\/)(gpt-([5-9]|\d\d(?!-turbo))|o\d|codex|gemini|grok)/i;

/** Whether a Chat or Responses request has the model reason. */
export function asksOpenAiToReason(effort: unknown, target: TargetModel): boolean {
  if (effort !== undefined) return effort !== "none";
  return traitsOf(target).reasonsByDefault ?? REASONS_BY_DEFAULT.test(baseModelOf(target));
}
