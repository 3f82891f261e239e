import type { ModelConfig } from "../config/models.js";
import { DEFAULT_CONTEXT_WINDOW, maxOutputTokens } from "./launch-helpers.js";

/** Code takes more tokens than prose, whose usual figure is four. */
const BYTES_PER_TOKEN = 3;

/** The instructions that an agent adds when it asks for a summary. */
const SUMMARY_PROMPT_TOKENS = 2000;

/** How an agent is to share out a model's context window. */
export interface ContextWindowLimits {
  window: number;
  outputTokens: number;
  /** The most that one tool result may add to the conversation. */
  toolResultTokens: number;
  toolResultBytes: number;
  /** The size at which to compact. One more tool result, the request for a summary and a whole reply still fit above it. */
  compactAtTokens: number;
}

export function contextWindowLimits(model: ModelConfig): ContextWindowLimits {
  const window = model.context_window ?? DEFAULT_CONTEXT_WINDOW;
  const outputTokens = maxOutputTokens(model);
  const toolResultTokens = Math.floor(window / 8);
  return {
    window,
    outputTokens,
    toolResultTokens,
    toolResultBytes: toolResultTokens * BYTES_PER_TOKEN,
    compactAtTokens: Math.max(Math.ceil(window / 2), window - outputTokens - toolResultTokens - SUMMARY_PROMPT_TOKENS),
  };
}
