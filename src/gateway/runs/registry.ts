import { readdirSync, rmSync } from "node:fs";
import { checkCostLimit, findUser } from "../../config/lookup.js";
import { AgentboxError } from "../../contract/errors.js";
import type { RunMeter } from "../../contract/internal/gateway-api.js";
import { invocationIdSchema } from "../../contract/names.js";
import { NO_USAGE } from "../../contract/public/token-usage.js";
import type { ServiceContext } from "../../service/service.js";
import { KeyedMutex } from "../../util/keyed-mutex.js";
import type { Bridge } from "../upstreams/index.js";
import { Account } from "./account.js";
import type { RunState } from "./account-state.js";
import type { DayBook } from "./day-book.js";
import { Pacer } from "./pacer.js";
import { type Grant, JOURNAL_SUFFIX } from "./records.js";
import { RunServer } from "./run-server.js";

type RunRef = Pick<Grant, "invocation" | "run">;

/** Every invocation that the gateway meters, and the sockets of their open runs. */
export class Registry {
  readonly #context: ServiceContext;
  readonly #bridge: Bridge;
  readonly #days: DayBook;
  readonly #accounts = new Map<string, Account>();
  readonly #sockets = new Map<string, { invocation: string; server: RunServer }>();
  readonly #perInvocation = new KeyedMutex();

  constructor(context: ServiceContext, bridge: Bridge, days: DayBook) {
    this.#days = days;
    this.#context = context;
    this.#bridge = bridge;
  }

  /** Takes up what an earlier process left, without the server's help. One bad journal does not stop the others. */
  async recover(): Promise<void> {
    for (const file of readdirSync(this.#context.layout.privateDir("gateway"))) {
      const invocation = file.slice(0, -JOURNAL_SUFFIX.length);
      if (!file.endsWith(JOURNAL_SUFFIX) || !invocationIdSchema.safeParse(invocation).success) continue;
      try {
        const account = this.#account(invocation);
        for (const run of account.state.runs.values()) if (run.open) await this.#listen(account, run);
      } catch (err) {
        this.#context.log.error({ err, invocation }, "cannot recover an invocation");
      }
    }
  }

  openRun(grant: Grant): Promise<void> {
    return this.#perInvocation.run(grant.invocation, async () => {
      this.#bridge.backend(grant.model);
      findUser(this.#context.config, grant.user);
      checkCostLimit(this.#context.config, grant.model, grant.max_cost_usd);
      if (this.#belongsToAnother(grant)) {
        throw new AgentboxError("wrong_state", `Run ${grant.run} belongs to another invocation.`);
      }
      const account = this.#account(grant.invocation);
      const run = account.open(grant);
      if (!this.#sockets.has(grant.run)) await this.#listen(account, run);
    });
  }

  readMeter({ invocation, run }: RunRef): RunMeter {
    return this.#accounts.get(invocation)?.state.runs.get(run)?.meter ?? { usage: NO_USAGE, in_flight: 0 };
  }

  closeRun(ref: RunRef): Promise<RunMeter> {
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
      const account = this.#accounts.get(invocation) ?? new Account(invocation, this.#context, this.#days);
      for (const run of account.state.runs.keys()) await this.#closeRun({ invocation, run });
      if (account.forget()) this.#accounts.delete(invocation);
    });
  }

  /** Runs stay open in the journal, and their folders in place, for the next process. */
  async close(): Promise<void> {
    await Promise.all([...this.#sockets.values()].map(({ server }) => server.close()));
  }

  #account(invocation: string): Account {
    const known = this.#accounts.get(invocation);
    if (known) return known;
    const account = new Account(invocation, this.#context, this.#days);
    account.recover();
    this.#accounts.set(invocation, account);
    return account;
  }

  #belongsToAnother({ invocation, run }: RunRef): boolean {
    return (this.#sockets.get(run)?.invocation ?? invocation) !== invocation;
  }

  async #listen(account: Account, run: RunState): Promise<void> {
    const { config, layout, log } = this.#context;
    const pacer = new Pacer(() => this.#sockets.size > 1);
    const runLog = log.child({ invocation: run.grant.invocation, run: run.grant.run });
    const bridge = this.#bridge.pinned(run.grant.model);
    account.pinPrice(run.grant);
    const server = new RunServer({ run, account, bridge, log: runLog }, config.limits, pacer);
    await server.listen(layout.modelSocket(run.grant.run));
    this.#sockets.set(run.grant.run, { invocation: run.grant.invocation, server });
    runLog.info({ model: run.grant.model }, "a model socket opened");
  }

  async #closeRun(ref: RunRef): Promise<void> {
    if (this.#belongsToAnother(ref)) return;
    await this.#sockets.get(ref.run)?.server.close();
    this.#sockets.delete(ref.run);
    this.#accounts.get(ref.invocation)?.close(ref.run);
    rmSync(this.#context.layout.socketDir(ref.run), { recursive: true, force: true });
  }
}
