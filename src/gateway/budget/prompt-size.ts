import { createHash } from "node:crypto";
import { BoundedMap } from "../../util/bounded-map.js";

/** Text takes at most one token per byte. A server may add this many tokens for each of these things. */
export const TOKEN_OVERHEAD = {
  request: 256,
  message: 32,
  block: 16,
  tool: 64,
  /** The instructions that come with tools or an output format. */
  preamble: 1024,
  providerDefinedTool: 4096,
  image: 16_384,
} as const;

/** Typical ratios, used to estimate a token count. */
export const TOKEN_ESTIMATE_RATIOS = { bytesPerToken: 4, imageTokens: 1600, pdfBytesPerToken: 30 } as const;

/** A PDF's size says nothing of its tokens, so it is bounded by the largest window on offer. */
const LARGEST_WINDOW = 1_000_000;
const REMEMBERED_PROMPTS = 64;

export interface PromptPartSize {
  /** JSON that is equal for parts that give equal tokens. */
  identity: Uint8Array | string;
  bound: number;
}

export interface PromptSize {
  /** The most tokens that it can have. Infinite if that cannot be told from its size, as with a PDF. */
  bound: number;
  /** A likely token count. */
  estimate: number;
  /** Its settings, then each message. */
  parts: PromptPartSize[];
}

interface PromptTokenBound {
  tokens: number;
  /** Remembers the model's own count of this prompt, to bound later prompts that begin with it. */
  learn?(inputTokens: number): void;
}

/** A prompt this many times smaller than what is left cannot be refused soon, so a loose bound does no harm. */
const LOOSE_BOUND_FACTOR = 16;

/**
 * Gives upper bounds for the prompts of one run. A token per byte is about four times too many, and would refuse a long
 * conversation early. So when the budget gets tight, the model's own count is used for a prefix that it has seen.
 */
export class PromptTokenBounds {
  readonly #counted = new BoundedMap<string, { parts: number; count: number }>(REMEMBERED_PROMPTS);

  boundFor(prompt: PromptSize, tokensLeft: number, contextWindow = 0): PromptTokenBound {
    // The configured window only raises the cap: a provider may accept more than it.
    const cap = Math.max(LARGEST_WINDOW, contextWindow);
    const plain = Math.min(prompt.bound, cap);
    if (plain * LOOSE_BOUND_FACTOR <= tokensLeft) return { tokens: plain };

    const countedLengths = new Set([...this.#counted.values()].map(({ parts }) => parts));
    const hash = createHash("sha256");
    let parts = 0;
    let tokens = Number.POSITIVE_INFINITY;
    for (const { identity, bound } of prompt.parts) {
      hash.update(identity);
      const known = countedLengths.has(++parts) ? this.#counted.get(hash.copy().digest("base64")) : undefined;
      tokens = known?.count ?? tokens + bound;
    }
    const key = hash.digest("base64");
    const learn = (count: number): void => void this.#counted.set(key, { parts, count });
    return { tokens: Math.min(plain, tokens + TOKEN_OVERHEAD.request), learn };
  }
}
