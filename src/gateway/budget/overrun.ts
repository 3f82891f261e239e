import type { GatewayProblem } from "../../contract/internal/gateway-api.js";
import type { Usage } from "../../contract/public/token-usage.js";
import type { JsonObject } from "../../util/json.js";
import type { Reading, UsageMeter } from "../protocols/protocol.js";
import type { Amount } from "./ceilings.js";
import { formatUsd, toNanos, toUsd } from "./cost.js";

// A stream does not count its tokens as it goes, so only what no tokeniser explains is taken as proof.
const MOST_PER_TOKEN = { events: 2, bytes: 10 };
/** For ids, names and signatures. */
const SLACK = { events: 32, bytes: 4096 };

/** A meter that ends the stream, by reporting an error, once it is plainly past its output limit. */
export class LimitedMeter implements UsageMeter {
  exceeded = false;
  readonly #meter: UsageMeter;
  readonly #limit: number;
  #events = 0;

  constructor(meter: UsageMeter, outputLimit: number) {
    this.#meter = meter;
    this.#limit = outputLimit;
  }

  get reading(): Reading {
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

/** What an upstream counted beyond the task's budget. */
export interface Overrun {
  tokens: number;
  cost_usd: number;
}

/** Parts a charge into what the budget has room for, and the rest. */
export function withinBudget(usage: Usage, room: Amount): { usage: Usage; overrun?: Overrun } {
  const tokens = Math.max(0, usage.total_tokens - Math.max(0, room.tokens));
  const cost = Math.max(0, toNanos(usage.cost_usd) - Math.max(0, room.cost));
  if (tokens === 0 && cost === 0) return { usage };
  const kept = { ...usage, total_tokens: usage.total_tokens - tokens, estimated: true };
  if (cost > 0) kept.cost_usd = toUsd(toNanos(usage.cost_usd) - cost);
  let left = tokens;
  for (const field of ["output_tokens", "input_tokens", "cache_write_tokens", "cache_read_tokens"] as const) {
    const taken = Math.min(left, kept[field]);
    kept[field] -= taken;
    left -= taken;
  }
  return { usage: kept, overrun: { tokens, cost_usd: toUsd(cost) } };
}

export function overrunProblem(model: string, { tokens, cost_usd }: Overrun): GatewayProblem {
  const [excess, option] =
    tokens > 0
      ? [`${tokens.toLocaleString("en-US")} tokens`, "token_budget"]
      : [formatUsd(toNanos(cost_usd)), "max_cost_usd"];
  const message = `The server of model ${model} counted more than a request allowed, ${excess} past the budget, which usage leaves out; check its token_param, or raise ${option}.`;
  return { kind: "budget_exhausted", message };
}
