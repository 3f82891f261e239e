import { z } from "zod";
import { isObject, type JsonObject, objectOrEmpty } from "../util/json.js";

/** Some servers match keys in any letter case, look-alikes included. */
function normalizeKey(key: string): string {
  return key.normalize("NFKC").toLowerCase().replace(/[_-]/g, "");
}

const MODEL_CHOICE = /^(models?|fallbacks)$/;
const OUTPUT_LIMIT = /^(max(completion|output|new)?tokens|n(um)?predict|n|bestof|candidatecount)$/;
const CONVERSATION = /^(messages|input|prompt|system|instructions|tools|stream)$/;

function reservedKeyIn(value: unknown): string | undefined {
  if (typeof value !== "object" || value === null) return undefined;
  for (const [key, inner] of Object.entries(value)) {
    const found =
      MODEL_CHOICE.test(normalizeKey(key)) || OUTPUT_LIMIT.test(normalizeKey(key)) ? key : reservedKeyIn(inner);
    if (found) return found;
  }
  return undefined;
}

const RESERVED = "the gateway sets the model, the output limit, the prompt and the streaming itself";

export const extraBodySchema = z.record(z.string(), z.json()).superRefine((body, context) => {
  const isReserved = (key: string): boolean =>
    CONVERSATION.test(normalizeKey(key)) || normalizeKey(key) === "streamoptions";
  const key = Object.keys(body).find(isReserved) ?? reservedKeyIn(body);
  if (key) context.addIssue({ code: "custom", message: `cannot set ${key}: ${RESERVED}` });
});

export const dropParamsSchema = z.array(
  z
    .string()
    .regex(/^\w+(\.\w+)*$/, "must be a field's name, such as temperature or reasoning.summary")
    .refine(
      (path) => ![MODEL_CHOICE, OUTPUT_LIMIT, CONVERSATION].some((names) => names.test(normalizeKey(path))),
      `cannot be dropped: ${RESERVED}`,
    ),
);

/** Ollama's way to turn thinking off, and the template's own variable out of its place. */
const IGNORED_IN_CONTAINERS = ["think", "enable_thinking"];

/** For vLLM and llama-server, which ignore a field that they do not know. */
export const containerModelExtraBodySchema = extraBodySchema.superRefine((body, context) => {
  const key = IGNORED_IN_CONTAINERS.find((name) => name in body);
  if (!key) return;
  const advice = "to turn thinking off, write chat_template_kwargs: { enable_thinking: false }";
  context.addIssue({ code: "custom", message: `cannot set ${key}, which the server ignores: ${advice}` });
});

const IGNORED_BY_OLLAMA = /^(chat_template_kwargs|reasoning(_effort)?|(enable_)?thinking)$/;
const OLLAMA_FIXED = /^(numctx|numpredict|truncate|shift|keepalive)$/;
const OLLAMA_RESERVED = "the gateway sets it, from context_window, max_output_tokens and idle_timeout";
/** Ollama reads these only under `options`, and ignores them elsewhere without a word. */
const OLLAMA_OPTION =
  /^(temperature|seed|stop|top_k|(top|min|typical)_p|\w+_penalty|repeat_last_n|num_\w+|main_gpu|use_mmap)$/;

function ollamaRefusal(body: JsonObject): string | undefined {
  const keys = Object.keys(body);
  const fixed = [...keys, ...Object.keys(objectOrEmpty(body.options))].find((key) =>
    OLLAMA_FIXED.test(normalizeKey(key)),
  );
  if (fixed) return `cannot set ${fixed}: ${OLLAMA_RESERVED}`;
  // Anything but a map would replace the options that hold the window and the output limit.
  const options = keys.find((key) => normalizeKey(key) === "options" && !(key === "options" && isObject(body[key])));
  if (options) return `cannot set ${options} like this: write options: { top_k: 20 }`;
  if ("think" in objectOrEmpty(body.options))
    return "cannot set think under options, where Ollama ignores it: write it beside options";
  const foreign = keys.find((key) => IGNORED_BY_OLLAMA.test(key));
  return foreign && `cannot set ${foreign}, which Ollama ignores: to turn thinking off, write think: false`;
}

/** Gives the fields of Ollama's `/api/chat`, with each of its options under `options`. */
export const ollamaExtraBodySchema = extraBodySchema
  .superRefine((body, context) => {
    const message = ollamaRefusal(body);
    if (message) context.addIssue({ code: "custom", message });
  })
  .transform((body): JsonObject => {
    const entries = Object.entries(body);
    const options = Object.fromEntries(entries.filter(([key]) => OLLAMA_OPTION.test(key)));
    const rest = Object.fromEntries(entries.filter(([key]) => !OLLAMA_OPTION.test(key)));
    return { ...rest, options: { ...options, ...objectOrEmpty(body.options) } };
  });

export const ollamaDropParamsSchema = dropParamsSchema.superRefine((paths, context) => {
  for (const [index, path] of paths.entries()) {
    if (path !== "options" && !OLLAMA_FIXED.test(normalizeKey(path.replace(/^options\./, "")))) continue;
    context.addIssue({ code: "custom", path: [index], message: `cannot be dropped: ${OLLAMA_RESERVED}` });
  }
});
