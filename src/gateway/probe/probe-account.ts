import { randomBytes, randomUUID } from "node:crypto";
import { rmSync } from "node:fs";
import { addUsage, NO_USAGE } from "../../contract/public/add-usage.js";
import type { Usage } from "../../contract/public/token-usage.js";
import type { ServiceContext } from "../../service/start-service.js";
import type { TokenReservation } from "../budget/tokens-and-cost.js";
import { BudgetAccount } from "../runs/budget-account.js";
import type { RunGrant } from "../runs/budget-journal.js";
import type { DailyCapTracker } from "../runs/daily-cap-tracker.js";

/** The ceiling of one probe. Most of it is only ever reserved, for the output limits that agents ask for. */
const BUDGET = { token_budget: 200_000, max_cost_usd: 2 };

export interface ProbeReservation {
  claim: TokenReservation;
  /** Replaces the reservation with what the request cost. */
  charge(usage: Usage, outcome: "ok" | "failed"): void;
}

/** A probe's budget. It has a journal like a task's, so it counts towards the daily caps even after a crash. */
export class ProbeAccount {
  usage = NO_USAGE;
  readonly #account: BudgetAccount;
  readonly #grant: RunGrant;
  readonly #folder: string;

  constructor(context: ServiceContext, dailyUsage: DailyCapTracker, { user, model }: { user: string; model: string }) {
    const invocation = randomUUID();
    // No token has this hash, and the run gets no socket.
    const unreachable = { token_sha256: randomBytes(32).toString("hex"), expires_at: 0 };
    this.#grant = { invocation, run: randomBytes(6).toString("hex"), user, model, ...BUDGET, ...unreachable };
    this.#folder = context.layout.invocationDir(invocation);
    this.#account = new BudgetAccount(invocation, context, dailyUsage);
    this.#account.open(this.#grant);
    this.#account.freezePrice(this.#grant);
  }

  async reserve(wanted: TokenReservation, signal: AbortSignal): Promise<ProbeReservation> {
    const { id, run, at, claim } = await this.#account.reserve(this.#grant, wanted, signal);
    const charge: ProbeReservation["charge"] = (usage, outcome) => {
      this.usage = addUsage(this.usage, usage);
      const line = { ts: new Date(at).toISOString(), run, model: this.#grant.model, outcome, ...usage };
      this.#account.recordCharge({ id, line });
    };
    return { claim, charge };
  }

  /** Keeps only its share of the day's totals. */
  async close(): Promise<void> {
    await this.#account.close(this.#grant.run);
    await this.#account.forget();
    rmSync(this.#folder, { recursive: true, force: true });
  }
}
