import { isCount } from "../../../util/json.js";
import type { Prompt } from "../../budget/input-bound.js";
import { Fault } from "../../fault.js";
import type { Target } from "../protocol.js";

const MIN_DEFAULT = 1024;

export function checkedLimit(field: string, asked: unknown): number | undefined {
  if (asked === undefined || (isCount(asked) && asked > 0)) return asked;
  throw new Fault("invalid", `${field} must be a whole number above zero.`);
}

/**
 * For a request that names no limit, since the budget needs one. vLLM refuses a limit that does not fit in the window
 * beside the prompt, whose size is only a guess, so half of the likely room is taken.
 */
export function defaultLimit(usual: number, prompt: Prompt, { contextWindow }: Target): number {
  if (!contextWindow) return usual;
  return Math.min(usual, Math.max(MIN_DEFAULT, Math.floor((contextWindow - prompt.estimate) / 2)));
}
