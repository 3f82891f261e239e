import type { GroupStats } from "../contract/public/log-api.js";

/** Milliseconds up to 999 have a bucket each, and then each power of ten has those from 100 to 999 times a unit. */
const PER_POWER = 900;
const PER_BLOCK = 128;

function bucketForMs(ms: number): number {
  let power = 0;
  let unit = 1;
  for (; ms >= unit * 1000; unit *= 10) power++;
  return power * PER_POWER + Math.round(ms / unit);
}

function bucketToMs(bucket: number): number {
  const power = Math.max(0, Math.floor((bucket - 100) / PER_POWER));
  return (bucket - power * PER_POWER) * 10 ** power;
}

/** Gives percentiles of any number of durations in bounded memory, by rounding each to three significant digits. */
export class DurationHistogram {
  readonly #blocks: (Uint32Array | undefined)[] = [];
  #size = 0;

  add(seconds: number): void {
    const bucket = bucketForMs(Math.round(seconds * 1000));
    const index = Math.floor(bucket / PER_BLOCK);
    const block = this.#blocks[index] ?? new Uint32Array(PER_BLOCK);
    this.#blocks[index] = block;
    block[bucket % PER_BLOCK] = (block[bucket % PER_BLOCK] ?? 0) + 1;
    this.#size++;
  }

  summary(): GroupStats["wait_seconds"] {
    return this.#size > 0 ? { median: this.#percentile(50), p95: this.#percentile(95) } : undefined;
  }

  /** By nearest rank. */
  #percentile(percent: number): number {
    let bucket = -1;
    for (let left = Math.ceil((this.#size * percent) / 100); left > 0; ) {
      bucket++;
      left -= this.#blocks[Math.floor(bucket / PER_BLOCK)]?.[bucket % PER_BLOCK] ?? 0;
    }
    return bucketToMs(bucket) / 1000;
  }
}
