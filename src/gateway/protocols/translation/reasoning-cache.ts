import { MIB } from "../../../util/units.js";
import type { ReasoningBlock, ReasoningLookup } from "../reasoning-block.js";

const MAX_CHARS = 2 * MIB;
const ENTRY_CHARS = 100;

function sizeOf(reasoningBlocks: ReasoningBlock[]): number {
  return reasoningBlocks.reduce(
    (sum, { text, signature = "", data = "" }) => sum + text.length + signature.length + data.length,
    ENTRY_CHARS,
  );
}

/** The reasoning behind a run's latest tool calls, for clients that send back only a call's id. */
export class ReasoningCache {
  readonly #byCall = new Map<string, ReasoningBlock[]>();
  #chars = 0;

  /** Each entry is returned once per request, so that repeating an id cannot inflate the request. */
  createLookup(): ReasoningLookup {
    const given = new Set<string>();
    return (id): ReasoningBlock[] => {
      const reasoningBlocks = given.has(id) ? undefined : this.#byCall.get(id);
      if (reasoningBlocks) given.add(id);
      return reasoningBlocks ?? [];
    };
  }

  remember(callId: string, reasoningBlocks: ReasoningBlock[]): void {
    this.#forget(callId);
    if (reasoningBlocks.length === 0) return;
    this.#byCall.set(callId, reasoningBlocks);
    this.#chars += sizeOf(reasoningBlocks);
    for (const oldest of this.#byCall.keys()) {
      if (this.#chars <= MAX_CHARS) break;
      this.#forget(oldest);
    }
  }

  #forget(callId: string): void {
    const reasoningBlocks = this.#byCall.get(callId);
    if (reasoningBlocks) this.#chars -= sizeOf(reasoningBlocks);
    this.#byCall.delete(callId);
  }
}
