import type { JsonObject } from "../../util/json.js";
import type { UsageReading } from "../budget/compute-charge.js";
import type { UsageMeter } from "./protocol-interface.js";

// A stream does not count its tokens as it goes, so only what no tokeniser explains is taken as proof.
const MOST_PER_TOKEN = { events: 2, bytes: 10 };
/** For ids, names and signatures. */
const SLACK = { events: 32, bytes: 4096 };

/** A meter that ends the stream, by reporting an error, once it is plainly past its output limit. */
export class OutputLimitMeter implements UsageMeter {
  exceeded = false;
  readonly #meter: UsageMeter;
  readonly #limit: number;
  #events = 0;

  constructor(meter: UsageMeter, outputLimit: number) {
    this.#meter = meter;
    this.#limit = outputLimit;
  }

  get reading(): UsageReading {
    return this.#meter.reading;
  }

  readEvent(data: string, parsed?: JsonObject): void {
    const { reading } = this;
    const { outputBytes: before, ended: hadEnded } = reading;
    this.#meter.readEvent(data, parsed);
    if (reading.outputBytes > before) this.#events++;
    // Some Chat servers finish after each fragment, and then go on.
    const goesOn = hadEnded && reading.outputBytes > before;
    if (((reading.final || reading.ended) && !goesOn) || reading.error !== undefined) return;
    this.exceeded =
      (reading.reported.output_tokens ?? 0) > this.#limit ||
      this.#events > this.#limit * MOST_PER_TOKEN.events + SLACK.events ||
      reading.outputBytes > this.#limit * MOST_PER_TOKEN.bytes + SLACK.bytes;
    if (this.exceeded) reading.error = "the output limit was passed";
  }

  readBody(text: string): void {
    this.#meter.readBody(text);
  }
}
