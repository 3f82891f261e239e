import { MIB } from "../../../util/units.js";
import type { Recall, Seal } from "../seal.js";

const MAX_CHARS = 2 * MIB;
const ENTRY_CHARS = 100;

function sizeOf(seals: Seal[]): number {
  return seals.reduce(
    (sum, { text, signature = "", data = "" }) => sum + text.length + signature.length + data.length,
    ENTRY_CHARS,
  );
}

/** The seals of a run's latest calls, for clients that send back nothing of a call but its id. */
export class SealMemory {
  readonly #byCall = new Map<string, Seal[]>();
  #chars = 0;

  /** A request gets each entry once, so that repeating an id cannot blow it up. */
  recaller(): Recall {
    const given = new Set<string>();
    return (id): Seal[] => {
      const seals = given.has(id) ? undefined : this.#byCall.get(id);
      if (seals) given.add(id);
      return seals ?? [];
    };
  }

  remember(callId: string, seals: Seal[]): void {
    this.#forget(callId);
    if (seals.length === 0) return;
    this.#byCall.set(callId, seals);
    this.#chars += sizeOf(seals);
    for (const oldest of this.#byCall.keys()) {
      if (this.#chars <= MAX_CHARS) break;
      this.#forget(oldest);
    }
  }

  #forget(callId: string): void {
    const seals = this.#byCall.get(callId);
    if (seals) this.#chars -= sizeOf(seals);
    this.#byCall.delete(callId);
  }
}
