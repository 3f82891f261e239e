import { existsSync, readdirSync, rmSync } from "node:fs";
import { join } from "node:path";
import { z } from "zod";
import { findModel } from "../../config/user-and-model-lookup.js";
import { AgentboxError, higherBatchCeilingAdvice } from "../../contract/errors.js";
import { batchIdSchema } from "../../contract/identifiers.js";
import { type BatchCeilingName, type BatchCeilings, batchCeilingsSchema } from "../../contract/internal/gateway-api.js";
import type { ServiceContext } from "../../service/start-service.js";
import { ensureDir, syncDir } from "../../util/files.js";
import { parseObject } from "../../util/json.js";
import { type BudgetLimit, decideReservation, describeBudgetRefusal, SpendingTally } from "../budget/limits.js";
import { TOKEN_OVERHEAD } from "../budget/prompt-size.js";
import {
  highestTokenRates,
  MIN_OUTPUT_TOKENS,
  TOKEN_COUNTING_RATES,
  type TokenRates,
  type TokensAndCost,
  usdToNanos,
} from "../budget/tokens-and-cost.js";
import { JOURNAL_SUFFIX, journalPath } from "./budget-journal.js";
import { JsonLinesFile } from "./json-lines-file.js";

const recordSchema = z.discriminatedUnion("type", [
  z.object({ type: z.literal("ceilings"), ceilings: batchCeilingsSchema }),
  /** A ceiling stopped a task. That holds until the ceilings change. */
  z.object({ type: z.literal("reached"), ceiling: batchCeilingsSchema.omit({ id: true }).keyof() }),
  /** What an invocation spent, written before its journal goes. The cost is in billionths of a dollar. */
  z.object({ type: z.literal("spent"), invocation: z.string(), tokens: z.number(), cost: z.number() }),
]);
type BatchRecord = z.output<typeof recordSchema>;

/** One batch's ceilings, and what its invocations have spent and reserved together. */
export class BatchAccount {
  readonly tally = new SpendingTally();
  readonly #context: ServiceContext;
  readonly #file: JsonLinesFile;
  readonly #reached = new Set<BatchCeilingName>();
  #ceilings: BatchCeilings | undefined;

  /** The total is that of the file, plus that of the journals which still exist and add theirs as they are replayed. */
  constructor(context: ServiceContext, path: string) {
    this.#context = context;
    this.#file = new JsonLinesFile(path);
    // A crash between writing the line and dropping the journal leaves both, and later a second line.
    const spends = new Map<string, TokensAndCost>();
    for (const record of this.#file.recover().flatMap((line) => recordSchema.safeParse(parseObject(line)).data ?? [])) {
      if (record.type === "spent") spends.set(record.invocation, record);
      else if (record.type === "reached") this.#reached.add(record.ceiling);
      else this.#applyCeilings(record.ceilings);
    }
    for (const [invocation, spend] of spends) {
      if (!existsSync(journalPath(context.layout, invocation))) this.tally.add("spent", spend);
    }
  }

  /** Resolves, with whether they differ from the last, once the ceilings would survive a power cut. */
  async setCeilings({ id, batch_token_budget, batch_max_cost_usd }: BatchCeilings): Promise<boolean> {
    const known = this.#ceilings;
    if (known?.batch_token_budget === batch_token_budget && known?.batch_max_cost_usd === batch_max_cost_usd)
      return false;
    const ceilings = { id, batch_token_budget, batch_max_cost_usd };
    this.#append({ type: "ceilings", ceilings });
    this.#applyCeilings(ceilings);
    await this.#file.sync();
    return true;
  }

  /** `rates` is absent for a model with no price. */
  budgetLimits(rates: TokenRates | undefined): BudgetLimit[] {
    const { batch_token_budget: tokens, batch_max_cost_usd: usd } = this.#ceilings ?? {};
    const limits: BudgetLimit[] = [];
    if (tokens)
      limits.push({ ...this.tally.limit("tokens", tokens, TOKEN_COUNTING_RATES), ceiling: "batch_token_budget" });
    if (usd && rates)
      limits.push({ ...this.tally.limit("cost", usdToNanos(usd), rates), ceiling: "batch_max_cost_usd" });
    return limits;
  }

  /** The most that a request may be charged: what it reserved, or all that no other request has spent or reserved. */
  roomFor(own: TokensAndCost, rates: TokenRates | undefined): TokensAndCost {
    const room = { tokens: Number.POSITIVE_INFINITY, cost: Number.POSITIVE_INFINITY };
    for (const { unit, budget, spent, reserved } of this.budgetLimits(rates))
      room[unit] = own[unit] + Math.max(0, budget - spent - reserved);
    return room;
  }

  /** What the spending so far leaves of a ceiling, in its own unit. */
  left(ceiling: BatchCeilingName): number {
    const limit = this.budgetLimits(TOKEN_COUNTING_RATES).find((each) => each.ceiling === ceiling);
    return limit ? limit.budget - limit.spent : Number.POSITIVE_INFINITY;
  }

  noteReached(ceiling: BatchCeilingName): void {
    if (this.#reached.has(ceiling)) return;
    this.#reached.add(ceiling);
    try {
      this.#append({ type: "reached", ceiling });
    } catch (err) {
      // The ceiling holds without this line, which only spares later tasks a sandbox.
      this.#context.log.warn({ err }, "cannot record that a batch has reached its ceiling");
    }
  }

  /** Throws `budget_exhausted` unless a task that has not begun may start. */
  check(model: string, promptTokens: number): void {
    const { price } = findModel(this.#context.config, model);
    const limits = this.budgetLimits(price && highestTokenRates(price));
    const wanted = { input: promptTokens + TOKEN_OVERHEAD.request, output: MIN_OUTPUT_TOKENS };
    const decision = decideReservation(limits, wanted);
    if (decision.verdict === "refuse")
      throw new AgentboxError("budget_exhausted", describeBudgetRefusal(decision.by, wanted).message);
    // What is left may cover a first request, but a task that began on it would soon be stopped too.
    const spendsFrom = limits.filter(({ rates }) => rates.input + rates.output > 0);
    const reached = spendsFrom.find(({ ceiling }) => ceiling && this.#reached.has(ceiling))?.ceiling;
    if (!reached) return;
    const sentence = `The batch has reached its ceiling, so no more of its work was started; ${higherBatchCeilingAdvice(reached)}.`;
    throw new AgentboxError("budget_exhausted", sentence);
  }

  /** Keeps what an invocation spent, before its journal goes. */
  async saveSpend(invocation: string, spend: TokensAndCost): Promise<void> {
    if (spend.tokens === 0) return;
    this.#append({ type: "spent", invocation, ...spend });
    await this.#file.sync();
  }

  #applyCeilings(ceilings: BatchCeilings): void {
    this.#ceilings = ceilings;
    this.#reached.clear();
  }

  #append(record: BatchRecord): void {
    this.#file.append(record);
  }
}

/** The accounts of all batches. Each is read from its file when it is first needed. */
export class BatchLedger {
  readonly #context: ServiceContext;
  readonly #folder: string;
  readonly #accounts = new Map<string, BatchAccount>();
  readonly #onChange: () => void;

  /** `onChange` is called when a batch's ceilings have changed. */
  constructor(context: ServiceContext, onChange: () => void) {
    this.#context = context;
    this.#folder = join(context.layout.privateDir("gateway"), "batches");
    this.#onChange = onChange;
  }

  account(id: string): BatchAccount {
    const known = this.#accounts.get(id);
    if (known) return known;
    if (!existsSync(this.#folder)) {
      ensureDir(this.#folder, 0o700);
      syncDir(this.#context.layout.privateDir("gateway"));
    }
    const account = new BatchAccount(this.#context, this.#path(id));
    this.#accounts.set(id, account);
    return account;
  }

  async setCeilings(batch: BatchCeilings): Promise<void> {
    if (await this.account(batch.id).setCeilings(batch)) this.#onChange();
  }

  async check(batch: BatchCeilings, model: string, promptTokens: number): Promise<void> {
    await this.setCeilings(batch);
    this.account(batch.id).check(model, promptTokens);
  }

  list(): string[] {
    const files = existsSync(this.#folder) ? readdirSync(this.#folder) : [];
    const ids = new Set([...files.map((name) => name.slice(0, -JOURNAL_SUFFIX.length)), ...this.#accounts.keys()]);
    return [...ids].filter((id) => batchIdSchema.safeParse(id).success);
  }

  forget(id: string): void {
    rmSync(this.#path(id), { force: true });
    this.#accounts.delete(id);
  }

  #path(id: string): string {
    return join(this.#folder, id + JOURNAL_SUFFIX);
  }
}
