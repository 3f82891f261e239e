import { dataDirLayout } from "../config/data-dir-layout.js";
import { AgentboxError } from "../contract/errors.js";
import { type GatewayApi, gatewayApi } from "../contract/internal/gateway-api.js";
import { createRpcServer, type RpcHandlers } from "../rpc/server.js";
import { caFileProblems } from "../service/ca-certificates.js";
import type { Service, ServiceContext } from "../service/start-service.js";
import { forgeRpcHandlers } from "./forges/rpc-handlers.js";
import { probeModel } from "./probe/probe-model.js";
import { diagnoseRegistries } from "./proxy/registry-login.js";
import { SetupProxies } from "./proxy/setup-proxies.js";
import { GitProxies } from "./remotes/git-proxies.js";
import { diagnoseRemotes } from "./remotes/remote-login.js";
import { BatchLedger } from "./runs/batch-ledger.js";
import { DailyCapTracker } from "./runs/daily-cap-tracker.js";
import { MeteredRuns } from "./runs/metered-runs.js";
import { HttpPools } from "./upstreams/http-pools.js";
import { diagnoseModel } from "./upstreams/model-diagnostics.js";
import { ollamaRpcHandlers } from "./upstreams/ollama-rpc-handlers.js";
import { OutageTracker } from "./upstreams/outage-tracker.js";
import { UpstreamRegistry } from "./upstreams/upstream-registry.js";
import { vllmSleepHandlers } from "./upstreams/vllm-sleep.js";

async function done(work: Promise<void> | void): Promise<Record<string, never>> {
  await work;
  return {};
}

/** Runs in a cluster cannot be given a socket, so they connect over TCP. */
async function listenForPods({ config, layout, log }: ServiceContext): Promise<{ close(): void }> {
  const { RelayListener } = await import("./relay-listener.js");
  const listener = new RelayListener([layout, dataDirLayout(layout.trialDataDir)], log);
  await listener.listen(config.kubernetes);
  return listener;
}

/** The process that holds the provider keys: a metered socket for each run, and the API that opens and closes them. */
export async function createGateway(context: ServiceContext): Promise<Service> {
  for (const problem of caFileProblems()) context.log.warn(problem);
  const pools = new HttpPools();
  const upstreams = new UpstreamRegistry(context.config, pools);
  const dailyUsage = new DailyCapTracker(context);
  const outages = new OutageTracker(context, upstreams);
  const batches = new BatchLedger(context, () => dailyUsage.wakeWaiting());
  const runs = new MeteredRuns(context, upstreams, outages, dailyUsage, batches);
  const proxies = new SetupProxies(context);
  const gitProxies = new GitProxies(context);
  gitProxies.removeLeftovers();
  await proxies.recover();
  await runs.recover();
  const podListener = context.config.executor === "kubernetes" ? await listenForPods(context) : undefined;
  const handlers: RpcHandlers<GatewayApi> = {
    check_model: async ({ model, user, prompt_tokens }) => {
      if (!user) return done(upstreams.get(model).check());
      dailyUsage.check(user, model, prompt_tokens);
      return { outage: await outages.checkBeforeTask(model) };
    },
    check_outage: async ({ model }) => ({ outage: await outages.healthOf(model)?.check() }),
    check_daily_caps: ({ model, user, prompt_tokens }) => done(dailyUsage.check(user, model, prompt_tokens)),
    check_batch: ({ batch, model, prompt_tokens }) => done(batches.check(batch, model, prompt_tokens)),
    limit_batch: ({ batch, invocations = [] }) => done(runs.limitBatch(batch, invocations)),
    list_batches: () => ({ batches: batches.list() }),
    forget_batch: ({ id }) => done(batches.forget(id)),
    examine_model: async ({ model }) => ({ findings: await diagnoseModel(upstreams, model) }),
    probe_model: (request, { signal }) => {
      const probe = (): ReturnType<typeof probeModel> =>
        probeModel({ context, upstreams, dailyUsage }, request, signal);
      const health = outages.healthOf(request.model);
      return health ? health.tryOutOfTurn(probe, ({ agents }) => agents.some(({ works }) => works)) : probe();
    },
    ...ollamaRpcHandlers(context.config, upstreams),
    ...vllmSleepHandlers(context.layout, pools),
    ...forgeRpcHandlers(context.config),
    examine_registries: () => ({ findings: diagnoseRegistries(context.config) }),
    examine_remotes: () => ({ findings: diagnoseRemotes(context.config) }),
    open_git_proxy: async ({ user, url, mode }) => ({ proxy: await gitProxies.open(user, url, mode) }),
    close_git_proxy: ({ proxy }) => ({ problem: gitProxies.close(proxy) }),
    open_proxy: ({ run, user }) => {
      // An agent must never find the proxy where its model socket was.
      if (runs.hasSocket(run)) throw new AgentboxError("wrong_state", `Run ${run} has a model socket.`);
      return done(proxies.open(run, user));
    },
    close_proxy: ({ run }) => proxies.close(run),
    list_proxies: async () => ({ runs: await proxies.closeExpired() }),
    open_run: (grant) => done(proxies.close(grant.run).then(() => runs.openRun(grant))),
    read_meter: (ref) => runs.readMeter(ref),
    close_run: (ref) => runs.closeRun(ref),
    list_invocations: () => ({ invocations: runs.invocations() }),
    forget_invocation: ({ invocation }) => done(runs.forgetInvocation(invocation)),
  };
  return {
    app: createRpcServer(gatewayApi, handlers, { log: context.log }),
    close: async (): Promise<void> => {
      proxies.stop();
      gitProxies.stop();
      outages.close();
      await runs.close();
      podListener?.close();
      await upstreams.close();
    },
  };
}
