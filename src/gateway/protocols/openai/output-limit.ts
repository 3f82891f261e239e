import { isCount } from "../../../util/json.js";
import type { PromptSize } from "../../budget/prompt-size.js";
import { GatewayError } from "../../gateway-error.js";
import type { TargetModel } from "../protocol.js";

const MIN_DEFAULT = 1024;

export function validateOutputLimit(field: string, asked: unknown): number | undefined {
  if (asked === undefined || (isCount(asked) && asked > 0)) return asked;
  throw new GatewayError("invalid", `${field} must be a whole number above zero.`);
}

/**
 * For a request that names no limit, since the budget needs one. vLLM refuses a limit that does not fit in the window
 * beside the prompt, whose size is only a guess, so half of the likely room is taken.
 */
export function defaultOutputLimit(usual: number, prompt: PromptSize, { contextWindow }: TargetModel): number {
  if (!contextWindow) return usual;
  return Math.min(usual, Math.max(MIN_DEFAULT, Math.floor((contextWindow - prompt.estimate) / 2)));
}
