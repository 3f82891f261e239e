import { z } from "zod";
import { positiveIntSchema } from "./value-schemas.js";

/** In US dollars per million tokens. */
export interface TokenPrices {
  input: number;
  output: number;
  cache_read: number;
  cache_write: number;
}

export interface Price extends TokenPrices {
  /** What the whole of a request costs when its prompt has more than `above` tokens, cached ones included. */
  long_context?: (TokenPrices & { above: number }) | false | undefined;
}

const usdPerMillion = z.number().nonnegative().max(10_000);

const tokenPrices = {
  input: usdPerMillion,
  output: usdPerMillion,
  cache_read: usdPerMillion.optional(),
  cache_write: usdPerMillion.optional(),
};
type WrittenPrices = z.output<z.ZodObject<typeof tokenPrices>>;

/** A cache price that is not given is the highest usual one: no discount on reads, and an hour's lifetime on writes. */
function withCachePrices({ input, output, cache_read = input, cache_write = 2 * input }: WrittenPrices): TokenPrices {
  return { input, output, cache_read, cache_write };
}

/** Rounded, so that 0.1 times 3 is shown as 0.3. */
function times(usd: number, factor: number): number {
  return Number((usd * factor).toPrecision(12));
}

/** Providers raise the cache prices by the same factor as the input price. */
function longContextPrices(base: TokenPrices, long: WrittenPrices): TokenPrices {
  if (base.input === 0) return withCachePrices(long);
  const factor = long.input / base.input;
  const { cache_read = times(base.cache_read, factor), cache_write = times(base.cache_write, factor) } = long;
  return { input: long.input, output: long.output, cache_read, cache_write };
}

const longContextSchema = z.union(
  [z.strictObject({ above: positiveIntSchema, ...tokenPrices }), z.literal(false)],
  "must be { above: TOKENS, input: PRICE, output: PRICE }, or false",
);

export const priceSchema = z
  .strictObject({ ...tokenPrices, long_context: longContextSchema.optional() })
  .transform(({ long_context: long, ...written }): Price => {
    const base = withCachePrices(written);
    if (long === undefined) return base;
    return { ...base, long_context: long && { above: long.above, ...longContextPrices(base, long) } };
  });

/** The models whose makers charge more for a long prompt, and by which factors. */
const KNOWN_TIERS = [
  { names: /^gpt-(5\.[4-6]|6)(?!\d)(?!.*-(mini|nano|chat))/, above: 272_000, input: 2, output: 1.5 },
  { names: /^gemini-((2\.5|3|3\.\d)-)?pro(?!.*-(image|tts))/, above: 200_000, input: 2, output: 1.5 },
  // xAI's tier starts at 200,000 tokens, and not after them.
  { names: /^grok-(4\.[2-7]|build|code-fast)/, above: 199_999, input: 2, output: 2 },
  { names: /^claude-haiku-5[.-]5/, above: 100_000, input: 5, output: 5 },
];

/** Adds the model's known long-context tier to a price that says nothing of one. Without it, no cost limit would hold. */
export function withKnownLongContextPrice(price: Price, modelName: string): Price {
  // A router puts the maker before the name, as in `openai/gpt-5.5`.
  const name = modelName.toLowerCase().replace(/^.*\//, "");
  const tier = KNOWN_TIERS.find(({ names }) => names.test(name));
  if (!tier || price.long_context !== undefined) return price;
  const long = { input: times(price.input, tier.input), output: times(price.output, tier.output) };
  return { ...price, long_context: { above: tier.above, ...longContextPrices(price, long) } };
}
