import { readdirSync, rmSync } from "node:fs";
import { assertCostLimitHasPrice, findUser } from "../../config/user-and-model-lookup.js";
import { AgentboxError } from "../../contract/errors.js";
import { invocationIdSchema } from "../../contract/identifiers.js";
import type { BatchCeilings, RunUsageAndStatus } from "../../contract/internal/gateway-api.js";
import { NO_USAGE } from "../../contract/public/add-usage.js";
import type { ServiceContext } from "../../service/start-service.js";
import { KeyedMutex } from "../../util/keyed-mutex.js";
import type { OutageTracker } from "../upstreams/outage-tracker.js";
import type { UpstreamRegistry } from "../upstreams/upstream-registry.js";
import type { BatchLedger } from "./batch-ledger.js";
import { BudgetAccount, type MeteredRun } from "./budget-account.js";
import { JOURNAL_SUFFIX, type RunGrant } from "./budget-journal.js";
import { CpuThrottle } from "./cpu-throttle.js";
import type { DailyCapTracker } from "./daily-cap-tracker.js";
import { ModelSocketServer } from "./model-socket-server.js";

type RunRef = Pick<RunGrant, "invocation" | "run">;

/** Every invocation that the gateway meters, and the sockets of their open runs. */
export class MeteredRuns {
  readonly #context: ServiceContext;
  readonly #upstreams: UpstreamRegistry;
  readonly #outages: OutageTracker;
  readonly #dailyUsage: DailyCapTracker;
  readonly #batches: BatchLedger;
  readonly #accounts = new Map<string, BudgetAccount>();
  readonly #sockets = new Map<string, { invocation: string; server: ModelSocketServer }>();
  readonly #perInvocation = new KeyedMutex();

  constructor(
    context: ServiceContext,
    upstreams: UpstreamRegistry,
    outages: OutageTracker,
    dailyUsage: DailyCapTracker,
    batches: BatchLedger,
  ) {
    this.#batches = batches;
    this.#outages = outages;
    this.#dailyUsage = dailyUsage;
    this.#context = context;
    this.#upstreams = upstreams;
  }

  /** Reopens the runs in the journals of an earlier process. One bad journal does not stop the others. */
  async recover(): Promise<void> {
    const report = (invocation: string, err: unknown): void =>
      this.#context.log.error({ err, invocation }, "cannot recover an invocation");
    for (const file of readdirSync(this.#context.layout.privateDir("gateway"))) {
      const invocation = file.slice(0, -JOURNAL_SUFFIX.length);
      if (!file.endsWith(JOURNAL_SUFFIX) || !invocationIdSchema.safeParse(invocation).success) continue;
      try {
        this.#account(invocation);
      } catch (err) {
        report(invocation, err);
      }
    }
    // No socket opens until the totals that invocations share are whole again.
    for (const [invocation, account] of this.#accounts) {
      for (const run of account.state.runs.values()) {
        if (run.open) await this.#listen(account, run).catch((err) => report(invocation, err));
      }
    }
  }

  openRun(grant: RunGrant): Promise<void> {
    return this.#perInvocation.run(grant.invocation, async () => {
      this.#upstreams.get(grant.model);
      findUser(this.#context.config, grant.user);
      assertCostLimitHasPrice(this.#context.config, grant.model, grant.max_cost_usd);
      for (const { batch_max_cost_usd } of grant.batches ?? [])
        assertCostLimitHasPrice(this.#context.config, grant.model, batch_max_cost_usd, "batch_");
      if (this.#belongsToAnother(grant)) {
        throw new AgentboxError("wrong_state", `Run ${grant.run} belongs to another invocation.`);
      }
      for (const batch of grant.batches ?? []) await this.#batches.setCeilings(batch);
      const account = this.#account(grant.invocation);
      const run = account.open(grant);
      if (!this.#sockets.has(grant.run)) await this.#listen(account, run);
      await account.sync();
    });
  }

  /** An invocation that has no run yet gets its account now, since a grant without this batch may be on its way. */
  async limitBatch(batch: BatchCeilings, invocations: string[]): Promise<void> {
    await this.#batches.setCeilings(batch);
    await Promise.all(invocations.map((id) => this.#perInvocation.run(id, () => this.#account(id).join(batch.id))));
  }

  readMeter({ invocation, run }: RunRef): RunUsageAndStatus {
    return this.#accounts.get(invocation)?.state.runs.get(run)?.meter ?? { usage: NO_USAGE, in_flight: 0 };
  }

  closeRun(ref: RunRef): Promise<RunUsageAndStatus> {
    return this.#perInvocation.run(ref.invocation, async () => {
      await this.#closeRun(ref);
      return this.readMeter(ref);
    });
  }

  hasSocket(run: string): boolean {
    return this.#sockets.has(run);
  }

  invocations(): string[] {
    return [...this.#accounts.keys()];
  }

  forgetInvocation(invocation: string): Promise<void> {
    return this.#perInvocation.run(invocation, async () => {
      const account = this.#accounts.get(invocation) ?? new BudgetAccount(invocation, this.#context, this.#dailyUsage);
      for (const run of account.state.runs.keys()) await this.#closeRun({ invocation, run });
      if (await account.forget()) this.#accounts.delete(invocation);
    });
  }

  /** Runs stay open in the journal, and their folders in place, for the next process. */
  async close(): Promise<void> {
    await Promise.all([...this.#sockets.values()].map(({ server }) => server.close()));
  }

  #account(invocation: string): BudgetAccount {
    const known = this.#accounts.get(invocation);
    if (known) return known;
    const account = new BudgetAccount(invocation, this.#context, this.#dailyUsage, this.#batches);
    account.recover();
    this.#accounts.set(invocation, account);
    return account;
  }

  #belongsToAnother({ invocation, run }: RunRef): boolean {
    return (this.#sockets.get(run)?.invocation ?? invocation) !== invocation;
  }

  async #listen(account: BudgetAccount, run: MeteredRun): Promise<void> {
    const { config, layout, log } = this.#context;
    const throttle = new CpuThrottle(() => this.#sockets.size > 1);
    const runLog = log.child({ invocation: run.grant.invocation, run: run.grant.run });
    const upstreams = this.#upstreams.pinned(run.grant.model);
    account.freezePrice(run.grant);
    const health = this.#outages.healthOf(run.grant.model);
    const server = new ModelSocketServer({ run, account, upstreams, health, log: runLog }, config.limits, throttle);
    await server.listen(layout.modelSocket(run.grant.run));
    this.#sockets.set(run.grant.run, { invocation: run.grant.invocation, server });
    runLog.info({ model: run.grant.model }, "a model socket opened");
  }

  async #closeRun(ref: RunRef): Promise<void> {
    if (this.#belongsToAnother(ref)) return;
    await this.#sockets.get(ref.run)?.server.close();
    this.#sockets.delete(ref.run);
    await this.#accounts.get(ref.invocation)?.close(ref.run);
    rmSync(this.#context.layout.socketDir(ref.run), { recursive: true, force: true });
  }
}
