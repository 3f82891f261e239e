import { existsSync, readdirSync, rmSync } from "node:fs";
import { join } from "node:path";
import { z } from "zod";
import { findModel, findUser } from "../../config/lookup.js";
import type { Config } from "../../config/schema.js";
import { AgentboxError } from "../../contract/errors.js";
import type { ServiceContext } from "../../service/service.js";
import { parseObject } from "../../util/json.js";
import { admit, type Ceiling, refusalBy } from "../budget/ceilings.js";
import { highestRates } from "../budget/cost.js";
import { DailyTotals, dayOf } from "../budget/daily.js";
import { ALLOWANCE } from "../budget/input-bound.js";
import { MIN_OUTPUT, type Rates } from "../budget/ledger.js";
import { LineFile } from "./line-file.js";
import { type DaySpend, daySpendSchema, journalPath } from "./records.js";

const DAY_FILE = /^day-(.+)\.jsonl$/;
const entrySchema = z.object({ invocation: z.string(), spends: z.array(daySpendSchema) });

/**
 * The daily caps. After a restart, a day's total is that of the journals which still exist,
 * plus a file with one line for each invocation whose journal was dropped.
 */
export class DayBook {
  readonly totals = new DailyTotals();
  /** Accounts with a request that waits, perhaps for another invocation's. */
  readonly waiting = new Set<() => void>();
  readonly #config: Config;
  readonly #folder: string;

  constructor({ config, layout }: ServiceContext) {
    this.#config = config;
    this.#folder = layout.privateDir("gateway");
    const entries = this.#file(dayOf(Date.now()))
      .recover()
      .flatMap((line) => entrySchema.safeParse(parseObject(line)).data ?? []);
    // A crash between writing the line and dropping the journal leaves both, and later a second line.
    for (const [invocation, spends] of new Map(entries.map((entry) => [entry.invocation, entry.spends]))) {
      if (existsSync(journalPath(layout, invocation))) continue;
      for (const spend of spends) this.totals.add(spend, "spent", spend);
    }
  }

  ceilings(user: string, model: string, now: number, rates?: Rates): Ceiling[] {
    const { daily_cap, price } = findModel(this.#config, model);
    const caps = { model: daily_cap, user: findUser(this.#config, user).dailyCap };
    return this.totals.ceilings({ day: dayOf(now), user, model }, caps, rates ?? highestRates(price));
  }

  /** Throws `daily_cap` if today has no room for a first request of that size. */
  check(user: string, model: string, promptTokens = 0): void {
    const wanted = { input: promptTokens + ALLOWANCE.request, output: MIN_OUTPUT };
    const admission = admit(this.ceilings(user, model, Date.now()), wanted);
    if (admission.verdict === "refuse") throw new AgentboxError("daily_cap", refusalBy(admission.by, wanted).message);
  }

  /** Keeps today's part of what an invocation spent, before its journal goes. */
  carryOver(invocation: string, all: DaySpend[]): void {
    const today = dayOf(Date.now());
    const spends = all.filter(({ day, tokens }) => day === today && tokens > 0);
    if (spends.length > 0) this.#file(today).append({ invocation, spends });
    this.totals.dropBefore(today);
    for (const name of readdirSync(this.#folder)) {
      if ((DAY_FILE.exec(name)?.[1] ?? today) < today) rmSync(join(this.#folder, name), { force: true });
    }
  }

  #file(day: string): LineFile {
    return new LineFile(join(this.#folder, `day-${day}.jsonl`));
  }
}
