import { existsSync, readdirSync, rmSync } from "node:fs";
import { join } from "node:path";
import { z } from "zod";
import type { Config } from "../../config/schema.js";
import { findModel, findUser } from "../../config/user-and-model-lookup.js";
import { AgentboxError } from "../../contract/errors.js";
import { USERLESS_ADMIN_NAME } from "../../contract/identifiers.js";
import type { ServiceContext } from "../../service/start-service.js";
import { parseObject } from "../../util/json.js";
import { type BudgetLimit, DailyTotals, decideReservation, describeBudgetRefusal, utcDate } from "../budget/limits.js";
import { TOKEN_OVERHEAD } from "../budget/prompt-size.js";
import { highestTokenRates, MIN_OUTPUT_TOKENS, type TokenRates } from "../budget/tokens-and-cost.js";
import { type DailySpend, dailySpendSchema, journalPath } from "./budget-journal.js";
import { JsonLinesFile } from "./json-lines-file.js";

const DAY_FILE = /^day-(.+)\.jsonl$/;
const entrySchema = z.object({ invocation: z.string(), spends: z.array(dailySpendSchema) });

/**
 * The daily caps. After a restart, a day's total is that of the journals which still exist,
 * plus a file with one line for each invocation whose journal was dropped.
 */
export class DailyCapTracker {
  readonly totals = new DailyTotals();
  /** Accounts with a request that waits, perhaps for another invocation's. */
  readonly waiting = new Set<() => void>();
  readonly #config: Config;
  readonly #folder: string;

  constructor({ config, layout }: ServiceContext) {
    this.#config = config;
    this.#folder = layout.privateDir("gateway");
    const entries = this.#file(utcDate(Date.now()))
      .recover()
      .flatMap((line) => entrySchema.safeParse(parseObject(line)).data ?? []);
    // A crash between writing the line and dropping the journal leaves both, and later a second line.
    for (const [invocation, spends] of new Map(entries.map((entry) => [entry.invocation, entry.spends]))) {
      if (existsSync(journalPath(layout, invocation))) continue;
      for (const spend of spends) for (const tally of this.totals.talliesFor(spend)) tally.add("spent", spend);
    }
  }

  /** Lets every waiting request try again. */
  wakeWaiting(): void {
    for (const wake of [...this.waiting]) wake();
  }

  budgetLimits(user: string, model: string, now: number, rates?: TokenRates): BudgetLimit[] {
    const { daily_cap, price } = findModel(this.#config, model);
    const ofUser = user === USERLESS_ADMIN_NAME ? this.#config.limits.daily_cap : findUser(this.#config, user).dailyCap;
    const caps = { model: daily_cap, user: ofUser };
    return this.totals.budgetLimits({ day: utcDate(now), user, model }, caps, rates ?? highestTokenRates(price));
  }

  /** Throws `daily_cap` if today's caps cannot cover a first request of that size. */
  check(user: string, model: string, promptTokens = 0): void {
    const wanted = { input: promptTokens + TOKEN_OVERHEAD.request, output: MIN_OUTPUT_TOKENS };
    const admission = decideReservation(this.budgetLimits(user, model, Date.now()), wanted);
    if (admission.verdict === "refuse")
      throw new AgentboxError("daily_cap", describeBudgetRefusal(admission.by, wanted).message);
  }

  /** Keeps today's part of what an invocation spent, before its journal goes. */
  async saveSpends(invocation: string, all: DailySpend[]): Promise<void> {
    const today = utcDate(Date.now());
    const spends = all.filter(({ day, tokens }) => day === today && tokens > 0);
    if (spends.length > 0) {
      const file = this.#file(today);
      file.append({ invocation, spends });
      await file.sync();
    }
    this.totals.dropBefore(today);
    for (const name of readdirSync(this.#folder)) {
      if ((DAY_FILE.exec(name)?.[1] ?? today) < today) rmSync(join(this.#folder, name), { force: true });
    }
  }

  #file(day: string): JsonLinesFile {
    return new JsonLinesFile(join(this.#folder, `day-${day}.jsonl`));
  }
}
