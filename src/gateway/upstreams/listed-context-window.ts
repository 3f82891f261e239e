import { isCount, objectsInArray, parseObject } from "../../util/json.js";

/** As vLLM, OpenRouter, Groq, Mistral and Anthropic call it. */
const FIELDS = ["max_model_len", "context_length", "context_window", "max_context_length", "max_input_tokens"];

/** A model's window, if a server's list of models gives it. */
export function listedContextWindow(listing: string | undefined, id: string): number | undefined {
  const entry = objectsInArray(parseObject(listing ?? "")?.data).find((model) => model.id === id);
  return FIELDS.map((field) => entry?.[field]).find((value): value is number => isCount(value) && value > 0);
}
