import type { RunMeter } from "../../contract/internal/gateway-api.js";
import { addUsage, NO_USAGE } from "../../contract/public/token-usage.js";
import { usdToNanos, ZERO_TOKEN_RATES } from "../budget/cost.js";
import { type DailyTotals, type DailyTotalsKey, utcDate } from "../budget/daily-totals.js";
import {
  addReservation,
  amountAtRates,
  type BudgetLedger,
  chargeReservation,
  ONE_UNIT_PER_TOKEN,
} from "../budget/ledger.js";
import type { TokensAndCost } from "../budget/limits.js";
import type { ChargeRecord, DailySpend, JournalRecord, ReservationRecord, RunGrant } from "./journal-records.js";

export interface MeteredRun {
  grant: RunGrant;
  open: boolean;
  meter: RunMeter;
  /** Requests that the model answered, or was answering when the agent left. */
  turns: number;
  /** Admitted requests that cost nothing, less one for each that did cost something. */
  unbilled: number;
}

const FINAL_KINDS: (string | undefined)[] = ["budget_exhausted", "daily_cap"];

function reservedAmount({ claim, rates = ZERO_TOKEN_RATES }: ReservationRecord): TokensAndCost {
  return { tokens: amountAtRates(claim, ONE_UNIT_PER_TOKEN), cost: amountAtRates(claim, rates) };
}

/** What an invocation's journal adds up to. Live requests and recovery change it through the same records. */
export class BudgetAccountState {
  ledger: BudgetLedger = { budget: 0, spent: 0, reserved: 0 };
  /** In billionths of a dollar. */
  costs: BudgetLedger = { budget: Number.POSITIVE_INFINITY, spent: 0, reserved: 0 };
  lastId = 0;
  readonly runs = new Map<string, MeteredRun>();
  readonly unsettled = new Map<number, ReservationRecord>();
  /** Its share of the daily totals. */
  readonly spends: DailySpend[] = [];
  readonly #daily: DailyTotals;

  constructor(daily: DailyTotals) {
    this.#daily = daily;
  }

  apply(record: JournalRecord): void {
    if (record.type === "open") this.#open(record.grant);
    else if (record.type === "reserve") this.#reserve(record);
    else if (record.type === "settle") this.#applyCharge(record);
    else this.#close(record.run);
  }

  #open(grant: RunGrant): void {
    const run = this.runs.get(grant.run) ?? { turns: 0, meter: { usage: NO_USAGE, in_flight: 0 }, unbilled: 0 };
    this.runs.set(grant.run, Object.assign(run, { grant, open: true }));
    this.ledger = { ...this.ledger, budget: grant.token_budget };
    this.costs = {
      ...this.costs,
      budget: grant.max_cost_usd ? usdToNanos(grant.max_cost_usd) : Number.POSITIVE_INFINITY,
    };
  }

  #close(id: string): void {
    const run = this.runs.get(id);
    if (run) run.open = false;
  }

  #reserve(reservation: ReservationRecord): void {
    this.lastId = reservation.id;
    this.unsettled.set(reservation.id, reservation);
    this.ledger = addReservation(this.ledger, reservation.claim);
    this.costs = addReservation(this.costs, reservation.claim, reservation.rates ?? ZERO_TOKEN_RATES);
    this.#daily.add(this.#dailyKey(reservation), "reserved", reservedAmount(reservation));
  }

  #dailyKey({ run, at }: ReservationRecord): DailyTotalsKey {
    const { user = "", model = "" } = this.runs.get(run)?.grant ?? {};
    return { day: utcDate(at), user, model };
  }

  #updateLedgers(
    { line: { total_tokens, cost_usd, overrun } }: ChargeRecord,
    reservation: ReservationRecord | undefined,
  ): void {
    const used = {
      tokens: total_tokens + (overrun?.tokens ?? 0),
      cost: usdToNanos(cost_usd) + usdToNanos(overrun?.cost_usd),
    };
    const { claim = { input: 0, output: 0 }, rates = ZERO_TOKEN_RATES } = reservation ?? {};
    this.ledger = chargeReservation(this.ledger, claim, used.tokens);
    this.costs = chargeReservation(this.costs, claim, used.cost, rates);
    if (!reservation) return;
    const spender = this.#dailyKey(reservation);
    this.#daily.add(spender, "reserved", reservedAmount(reservation), -1);
    this.#daily.add(spender, "spent", used);
    const share = this.spends.find(({ day, model }) => day === spender.day && model === spender.model);
    if (share) Object.assign(share, { tokens: share.tokens + used.tokens, cost: share.cost + used.cost });
    else this.spends.push({ ...spender, ...used });
  }

  #applyCharge(charge: ChargeRecord): void {
    const { id = 0, line, problem } = charge;
    this.#updateLedgers(charge, this.unsettled.get(id));
    this.unsettled.delete(id);
    const run = this.runs.get(line.run);
    if (!run) return;
    if (id > 0) run.unbilled = Math.max(0, run.unbilled + (line.total_tokens > 0 ? -1 : 1));
    if (line.outcome === "ok" || line.outcome === "cancelled") run.turns++;
    const { meter } = run;
    meter.usage = addUsage(meter.usage, line);
    meter.last_request_at = Math.max(meter.last_request_at ?? 0, Date.parse(line.ts) + (line.latency_ms ?? 0));
    if (!FINAL_KINDS.includes(meter.problem?.kind) && (problem || line.outcome === "ok")) meter.problem = problem;
  }
}
