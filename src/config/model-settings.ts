import { z } from "zod";
import { costLimitSchema } from "../contract/public/token-usage.js";
import { positiveIntSchema } from "./value-schemas.js";

const usdPerMillion = z.number().nonnegative().max(10_000);

/** A cache price that is not given is the highest usual one: no discount on reads, and an hour's lifetime on writes. */
export const priceSchema = z
  .strictObject({
    input: usdPerMillion,
    output: usdPerMillion,
    cache_read: usdPerMillion.optional(),
    cache_write: usdPerMillion.optional(),
  })
  .transform(({ input, output, cache_read = input, cache_write = 2 * input }) => ({
    input,
    output,
    cache_read,
    cache_write,
  }));
export type Price = z.output<typeof priceSchema>;

export const dailyCapSchema = z.strictObject({
  tokens: positiveIntSchema.optional(),
  cost_usd: costLimitSchema.optional(),
});
export type DailyCap = z.output<typeof dailyCapSchema>;

export const variableNameSchema = z
  .string()
  .regex(/^[A-Za-z_]\w*$/, "must be the name of an environment variable, not the key itself");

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

const TRANSPORT_HEADER =
  /^(host|connection|keep-alive|upgrade|expect|te|(content|transfer|proxy)-.*|accept-encoding)$/i;

const headerValue = z.union(
  [z.string().regex(/^[ -~]+$/, "must be one line of ASCII text"), z.strictObject({ env: variableNameSchema })],
  "must be one line of ASCII text, or { env: NAME }",
);

export const headersSchema = z.record(z.string(), headerValue).superRefine((headers, context) => {
  for (const name of Object.keys(headers)) {
    if (/^[\w-]+$/.test(name) && !TRANSPORT_HEADER.test(name)) continue;
    context.addIssue({ code: "custom", path: [name], message: "is not a header that can be set" });
  }
});
